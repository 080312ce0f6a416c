{{- $cache := .Values.modelCache }}
{{- if and $cache.enabled (not $cache.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "radixq.name" . }}-models
  labels: {{- include "radixq.labels" . | nindent 4 }}
spec:
  accessModes: {{ toJson $cache.accessModes }}
  {{- with $cache.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $cache.size }}}
{{- end }}
