{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "radixq.name" . }}
  labels: {{ include "radixq.labels" . | fromYaml | merge (deepCopy .Values.podMonitor.labels) | toJson }}
spec:
  selector:
    matchLabels: {{- include "radixq.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: {{ toJson .Values.secrets.metricsKey }}
    - port: metrics
{{- end }}
