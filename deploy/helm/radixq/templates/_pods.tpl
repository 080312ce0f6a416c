{{- /* One argument. Kubernetes would expand $(NAME) in it, and reads $$ as $. */}}
{{- define "radixq.argument" -}}
- {{ replace "$" "$$" . | toJson }}
{{- end }}

{{- /* Arguments for a map of flags. As JSON, a large number has no exponent. */}}
{{- define "radixq.flags" -}}
{{- $reserved := dict
  "api-key" "It is a secret: set RADIXQ_API_KEY in `env`, from a Secret."
  "broker" "It is a secret: see secrets.broker."
  "database" "It is a secret: see secrets.database."
  "drain-timeout" "Set drainSeconds, from which the grace period follows."
  "host" "Set listenAddress."
  "metrics-host" "Set listenAddress."
  "port" "Set service.port."
  "metrics-port" "The probes use port 9400."
  "ssl-certfile" "The probes and KEDA use HTTP, so end TLS at an ingress."
}}
{{- range $flag, $given := . }}
  {{- with get $reserved $flag }}{{ fail (printf "The flag %s cannot be set. %s" $flag .) }}{{ end }}
  {{- range $value := kindIs "slice" $given | ternary $given (list $given) }}
    {{- if kindIs "string" $value }}
{{ include "radixq.argument" (printf "--%s=%s" $flag $value) }}
    {{- else if has $value (list false nil) }}
    {{- else if kindIs "bool" $value }}
- --{{ $flag }}
    {{- else }}
- --{{ $flag }}={{ toJson $value }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- /* What every pod's spec has. Takes the chart and the role's values. It ends in `volumes`. */}}
{{- define "radixq.pod" -}}
{{- $values := (first .).Values }}
{{- $role := last . -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{ toJson $values.podSecurityContext }}
imagePullSecrets: {{ toJson $values.images.pullSecrets }}
{{- with $values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "runtimeClassName" }}
{{- with get $role $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
volumes:
  {{- range $values.volumes }}
  - {{ toJson . }}
  {{- end }}
  - {name: tmp, emptyDir: {}}
{{- end }}

{{- /* What every container has. Takes the chart and an image's key. It ends in `volumeMounts`. */}}
{{- define "radixq.container" -}}
{{- $values := (first .).Values }}
{{- $image := last . -}}
image: {{ get $values.images $image | required (printf "Build docker/%s.Dockerfile, push it, and set images.%s." $image $image) | quote }}
imagePullPolicy: {{ $values.images.pullPolicy }}
command: [tini, -s, --, radixq]
securityContext: {{ toJson $values.securityContext }}
env:
  - {name: RADIXQ_DATABASE, valueFrom: {secretKeyRef: {{ toJson $values.secrets.database }}}}
  - {name: RADIXQ_BROKER, valueFrom: {secretKeyRef: {{ toJson $values.secrets.broker }}}}
  - {name: RADIXQ_LOG_FORMAT, value: json}
  {{- if eq $image "worker" }}
  - name: HF_TOKEN
    valueFrom: {secretKeyRef: {{ merge (dict "optional" true) $values.secrets.huggingFaceToken | toJson }}}
  {{- end }}
  {{- range $values.env }}
  - {{ toJson . }}
  {{- end }}
volumeMounts:
  {{- range $values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
  - {name: tmp, mountPath: /tmp}
{{- end }}

{{- /* Takes a port's name, and the seconds that the process may take to start. Readiness outlasts a
failover of the database or the broker, which would otherwise take out every gateway at once. */}}
{{- define "radixq.probes" -}}
startupProbe:
  httpGet: {path: /startupz, port: {{ first . }}}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: {{ div (add1 (last .)) 2 }}
livenessProbe:
  httpGet: {path: /livez, port: {{ first . }}}
  periodSeconds: 10
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: {{ first . }}}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}
