{{- $self := list . "gateway" }}
{{- $gateway := .Values.gateway }}
{{- $config := include "dsec.gatewayConfig" . }}
{{- $credentials := include "dsec.credentials" . }}
{{- $probe := dict "path" "/healthz" "port" "api" "scheme" (include "dsec.gatewayScheme" . | upper) | toJson }}
apiVersion: v1
kind: Secret
metadata: {{- include "dsec.metadata" $self | nindent 2 }}
data:
  dsec.toml: {{ b64enc $config }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "dsec.metadata" $self | nindent 2 }}
spec:
  replicas: {{ $gateway.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- include "dsec.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "dsec.selector" $self | nindent 8 }}
      annotations:
        dsec/config: {{ print $config $gateway.tls.hosts | sha256sum | quote }}
    spec:
      {{- include "dsec.pod" . | nindent 6 }}
      {{- include "dsec.nobody" . | nindent 6 }}
      {{- include "dsec.spread" $self | nindent 6 }}
      nodeSelector: {{ toJson $gateway.nodeSelector }}
      tolerations: {{ toJson $gateway.tolerations }}
      {{- with $gateway.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: gateway
          image: {{ include "dsec.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [dsec, gateway, --config, /etc/dsec/dsec.toml]
          ports:
            - {name: api, containerPort: 7070}
          # It listens once it has read etcd, and a restart would not bring that sooner.
          startupProbe:
            httpGet: {{ $probe }}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 450
          readinessProbe:
            httpGet: {{ $probe }}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {{ $probe }}
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # Until the Service has stopped sending it connections.
            preStop:
              exec:
                command: [sleep, "5"]
          resources: {{ toJson $gateway.resources }}
          {{- include "dsec.confined" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/dsec, readOnly: true}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              {{- include "dsec.configSources" $self | nindent 14 }}
              {{- include "dsec.keys" (list $credentials "admin" "token") | nindent 14 }}
              {{- if not $gateway.tls.enabled }}
              {{- else if or $gateway.tls.existingSecret .Values.credentials.existingSecret }}
              {{- include "dsec.keys" (list ($gateway.tls.existingSecret | default $credentials) "tls" "tls.crt" "tls.key") | nindent 14 }}
              {{- else }}
              - secret:
                  name: {{ $credentials }}
                  items:
                    - {key: gateway.crt, path: tls/tls.crt}
                    - {key: gateway.key, path: tls/tls.key}
              {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "dsec.metadata" $self | nindent 2 }}
  annotations: {{ toJson $gateway.service.annotations }}
spec:
  type: {{ $gateway.service.type }}
  selector: {{- include "dsec.selector" $self | nindent 4 }}
  ports:
    - {name: api, port: {{ $gateway.service.port }}, targetPort: api}
---
{{ include "dsec.disruptionBudget" $self }}
