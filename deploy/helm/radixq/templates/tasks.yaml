{{- $tasks := .Values.tasks -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "radixq.name" . }}-tasks
  labels: {{- include "radixq.labels" . | nindent 4 }}
spec:
  replicas: {{ $tasks.replicas }}
  selector:
    matchLabels: {{- include "radixq.selector" . | nindent 6 }}
      app.kubernetes.io/component: tasks
  template:
    metadata:
      labels: {{- include "radixq.labels" . | nindent 8 }}
        app.kubernetes.io/component: tasks
      annotations: {{ toJson $tasks.podAnnotations }}
    spec:
      {{- include "radixq.pod" (list . $tasks) | nindent 6 }}
      containers:
        - name: tasks
          {{- include "radixq.container" (list . "gateway") | nindent 10 }}
          args:
            - tasks
            - {{ print "--metrics-host=" .Values.listenAddress | quote }}
            - --metrics-port=9400
            {{- include "radixq.flags" .Values.limits | indent 12 }}
            {{- include "radixq.flags" $tasks.flags | indent 12 }}
          ports:
            - {name: metrics, containerPort: 9400}
          {{- include "radixq.probes" (list "metrics" 120) | nindent 10 }}
          resources: {{ toJson $tasks.resources }}
