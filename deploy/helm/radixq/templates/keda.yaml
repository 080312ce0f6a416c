{{- if .Values.keda.enabled }}
{{- $name := include "radixq.name" . }}
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ $name }}
  labels: {{- include "radixq.labels" . | nindent 4 }}
spec:
  secretTargetRef:
    - {{ merge (dict "parameter" "token") .Values.secrets.metricsKey | toJson }}
{{- $keys := dict }}
{{- range $key, $model := include "radixq.models" . | fromJson }}
{{- with get $keys $model.name }}
  {{- fail (printf "The models %s and %s have the same name, so KEDA would give each of them all the workers that it wants." . $key) }}
{{- end }}
{{- $_ := set $keys $model.name $key }}
{{- if gt (len $model.deployment) 54 }}
  {{- fail (printf "KEDA takes names of up to 54 characters. Shorten the release's name or the model's key in %s." $model.deployment) }}
{{- end }}
{{- if gt $model.minReplicas $model.maxReplicas }}
  {{- fail (printf "The model %s has a minReplicas above its maxReplicas." $key) }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $model.deployment }}
  labels: {{- include "radixq.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ $model.deployment }}}
  minReplicaCount: {{ $model.minReplicas }}
  maxReplicaCount: {{ $model.maxReplicas }}
  pollingInterval: {{ $.Values.keda.pollingSeconds }}
  {{- /* The gateway's number is smoothed already, and stays above zero for the model's idle time. */}}
  cooldownPeriod: 30
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 30}
  triggers:
    - type: metrics-api
      metricType: AverageValue
      authenticationRef: {name: {{ $name }}}
      metadata:
        url: http://{{ $name }}.{{ $.Release.Namespace }}.svc:{{ $.Values.service.port }}/wanted-workers/{{ urlquery $model.name | replace "+" "%20" }}
        valueLocation: wanted_workers
        targetValue: "1"
        activationTargetValue: "0"
        authMode: bearer
{{- end }}
{{- end }}
