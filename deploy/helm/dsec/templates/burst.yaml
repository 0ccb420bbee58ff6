{{- if .Values.burst.enabled }}
{{- $self := list . "hold" }}
{{- $scaling := .Values.burst.autoscaling }}
{{- $name := printf "%s-hold" (include "dsec.name" .) }}
# Each pod holds one machine of the burst pool. A pod's end drains its machine, so an upgrade must leave them
# alone, which a Deployment would not.
apiVersion: apps/v1
kind: ReplicaSet
metadata: {{- include "dsec.metadata" $self | nindent 2 }}
spec:
  {{- if not $scaling.enabled }}
  replicas: {{ .Values.burst.machines }}
  {{- end }}
  selector:
    matchLabels: {{- include "dsec.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "dsec.selector" $self | nindent 8 }}
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      {{- include "dsec.pod" . | nindent 6 }}
      {{- include "dsec.poolPlacement" (list . "burst") | nindent 6 }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "dsec.selector" $self | nindent 18 }}
      terminationGracePeriodSeconds: {{ int .Values.burst.drainSeconds }}
      # Only root may open the node's socket.
      securityContext: {runAsUser: 0}
      containers:
        - name: hold
          image: {{ include "dsec.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/libexec/dsec/hold-machine{{ if .Values.burst.move }}, --move{{ end }}]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          {{- include "dsec.confined" . | nindent 10 }}
          volumeMounts:
            - {name: run, mountPath: /run/dsec}
      volumes:
        - name: run
          hostPath: {path: {{ .Values.node.hostPath }}/run, type: DirectoryOrCreate}
{{- if $scaling.enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {{- include "dsec.metadata" $self | nindent 2 }}
spec:
  secretTargetRef:
    - {parameter: token, name: {{ $scaling.tokenSecret | default (include "dsec.credentials" .) | quote }}, key: token}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "dsec.metadata" $self | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: ReplicaSet, name: {{ $name }}}
  minReplicaCount: {{ $scaling.minMachines }}
  maxReplicaCount: {{ $scaling.maxMachines }}
  pollingInterval: 15
  cooldownPeriod: {{ $scaling.scaleInAfter }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: {{ $scaling.scaleInAfter }}}
  triggers:
    # One for each pod, so that there are as many as are wanted.
    - type: metrics-api
      metricType: AverageValue
      metadata:
        url: {{ include "dsec.gatewayUrl" . }}/v1/use
        valueLocation: burst_nodes_wanted
        targetValue: "1"
        authMode: bearer
        unsafeSsl: {{ quote $scaling.unsafeSsl }}
      authenticationRef: {name: {{ $name }}}
{{- end }}
{{- end }}
