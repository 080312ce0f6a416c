{{- $gateway := .Values.gateway -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "radixq.name" . }}-gateway
  labels: {{- include "radixq.labels" . | nindent 4 }}
spec:
  replicas: {{ $gateway.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "radixq.selector" . | nindent 6 }}
      app.kubernetes.io/component: gateway
  template:
    metadata:
      labels: {{- include "radixq.labels" . | nindent 8 }}
        app.kubernetes.io/component: gateway
      annotations: {{ toJson $gateway.podAnnotations }}
    spec:
      {{- include "radixq.pod" (list . $gateway) | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $gateway.preStopSeconds $gateway.drainSeconds 10 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "radixq.selector" . | nindent 14 }}
              app.kubernetes.io/component: gateway
      containers:
        - name: gateway
          {{- include "radixq.container" (list . "gateway") | nindent 10 }}
          args:
            - gateway
            - {{ print "--host=" .Values.listenAddress | quote }}
            - --port=8000
            - --require-key
            - --drain-timeout={{ int $gateway.drainSeconds }}
            {{- include "radixq.flags" .Values.limits | indent 12 }}
            {{- include "radixq.flags" $gateway.flags | indent 12 }}
          ports:
            - {name: http, containerPort: 8000}
          {{- include "radixq.probes" (list "http" 120) | nindent 10 }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ $gateway.preStopSeconds }}}
          resources: {{ toJson $gateway.resources }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "radixq.name" . }}
  labels: {{- include "radixq.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "radixq.selector" . | nindent 4 }}
    app.kubernetes.io/component: gateway
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "radixq.name" . }}-gateway
  labels: {{- include "radixq.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "radixq.selector" . | nindent 6 }}
      app.kubernetes.io/component: gateway
