{{- $migration := .Values.migration -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "radixq.name" . }}-migration
  labels: {{- include "radixq.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {{- include "radixq.labels" . | nindent 8 }}
        app.kubernetes.io/component: migration
      annotations: {{ toJson $migration.podAnnotations }}
    spec:
      {{- include "radixq.pod" (list . $migration) | nindent 6 }}
      restartPolicy: Never
      initContainers:
        - name: migrate
          {{- include "radixq.container" (list . "gateway") | nindent 10 }}
          args: [db, upgrade]
          resources: {{ toJson $migration.resources }}
        {{- range $key, $model := include "radixq.models" . | fromJson }}
        - name: declare-{{ $key }}
          {{- include "radixq.container" (list $ "gateway") | nindent 10 }}
          args:
            - models
            - set
            {{- if $.Values.keda.enabled }}
            - --min-workers={{ $model.minReplicas }}
            - --max-workers={{ $model.maxReplicas }}
            {{- end }}
            {{- include "radixq.flags" (pick $model.flags "task") | indent 12 }}
            {{- include "radixq.flags" $model.declaration | indent 12 }}
            - --
            {{- include "radixq.argument" $model.name | nindent 12 }}
          resources: {{ toJson $migration.resources }}
        {{- end }}
      containers:
        - name: list
          {{- include "radixq.container" (list . "gateway") | nindent 10 }}
          args: [models, list]
          resources: {{ toJson $migration.resources }}
