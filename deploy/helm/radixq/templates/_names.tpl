{{- define "radixq.name" -}}
{{ contains "radixq" .Release.Name | ternary .Release.Name (print .Release.Name "-radixq") }}
{{- end }}

{{- define "radixq.selector" -}}
app.kubernetes.io/name: radixq
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "radixq.labels" -}}
{{ include "radixq.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* The models as JSON, each filled in from `worker`. A model's value replaces the default whole,
but for its flags. */}}
{{- define "radixq.models" -}}
{{- $models := dict }}
{{- range $key, $given := .Values.models }}
  {{- $model := deepCopy $.Values.worker | merge (dict "name" $key) }}
  {{- range $field, $value := omit $given "flags" }}{{ $_ := set $model $field $value }}{{ end }}
  {{- range $flag, $value := $given.flags }}{{ $_ := set $model.flags $flag $value }}{{ end }}
  {{- $_ := set $model "deployment" (printf "%s-worker-%s" (include "radixq.name" $) $key) }}
  {{- $_ := set $models $key $model }}
{{- end }}
{{- toJson $models }}
{{- end }}
