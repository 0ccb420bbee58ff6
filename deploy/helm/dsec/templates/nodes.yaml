{{- $node := .Values.node }}
{{- $probe := dict "host" "127.0.0.1" "port" $node.healthPort "path" "/healthz" | toJson }}
{{- range $name := ternary (list "main" "burst") (list "main") .Values.burst.enabled }}
{{- $self := list $ $name }}
{{- $pool := index $.Values $name }}
{{- $config := include "dsec.nodeConfig" $self }}
---
# A Secret, since a proxy's or an index's URL may hold a password.
apiVersion: v1
kind: Secret
metadata: {{- include "dsec.metadata" $self | nindent 2 }}
data:
  dsec.toml: {{ b64enc $config }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "dsec.metadata" $self | nindent 2 }}
spec:
  # A machine's old node must be gone before its new one starts.
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ toJson $node.maxUnavailable }}, maxSurge: 0}
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "dsec.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "dsec.selector" $self | nindent 8 }}
      annotations:
        dsec/config: {{ sha256sum $config | quote }}
    spec:
      {{- include "dsec.pod" $ | nindent 6 }}
      {{- include "dsec.poolPlacement" $self | nindent 6 }}
      # Sandboxes would end with a process namespace of the pod's, and their traffic with its network.
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      # The node resolves names for sandboxes, which mean them as they are.
      dnsConfig:
        options:
          - {name: ndots, value: "1"}
      terminationGracePeriodSeconds: 30
      containers:
        - name: node
          image: {{ include "dsec.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [/usr/libexec/dsec/run-node, node, --config, /etc/dsec/dsec.toml, --advertise, $(DSEC_HOST_IP)]
          env:
            - name: DSEC_HOST_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            - {name: DSEC_CGROUP, value: {{ quote $node.cgroup }}}
            - {name: DSEC_SANDBOX_MEMORY_MB, value: {{ int $pool.sandboxMemoryMb | quote }}}
            {{- if eq $name "burst" }}
            - {name: DSEC_NEEDS_HOLD, value: "1"}
            {{- end }}
          {{- with $pool.envSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: link, containerPort: {{ $node.linkPort }}}
          # A start after a reboot first removes the disks of all the sandboxes that were lost.
          startupProbe:
            httpGet: {{ $probe }}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 450
          readinessProbe:
            httpGet: {{ $probe }}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {{ $probe }}
            periodSeconds: 20
            timeoutSeconds: 20
            failureThreshold: 6
          # The kubelet doesn't see sandboxes, so the pod requests their memory for them.
          resources:
            requests:
              cpu: {{ quote $node.cpu }}
              memory: {{ add $node.memoryMb $pool.sandboxMemoryMb }}Mi
          securityContext: {privileged: true, runAsUser: 0}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/dsec, readOnly: true}
            - {name: state, mountPath: /var/lib/dsec}
            - {name: run, mountPath: /run/dsec}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            {{- range $volume, $_ := $pool.volumes }}
            - {name: mnt-{{ $volume }}, mountPath: /mnt/{{ $volume }}}
            {{- end }}
            {{- if $node.filesSecret }}
            - {name: files, mountPath: /etc/dsec-files, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          projected:
            defaultMode: 0400
            sources: {{- include "dsec.configSources" $self | nindent 14 }}
        - name: state
          hostPath: {path: {{ $node.hostPath }}, type: DirectoryOrCreate}
        - name: run
          hostPath: {path: {{ $node.hostPath }}/run, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- range $volume, $source := $pool.volumes }}
        - {{ merge (dict "name" (printf "mnt-%s" $volume)) $source | toJson }}
        {{- end }}
        {{- with $node.filesSecret }}
        - name: files
          secret: {secretName: {{ quote . }}, defaultMode: 0400}
        {{- end }}
{{- end }}
