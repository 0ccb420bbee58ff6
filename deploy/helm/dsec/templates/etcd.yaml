{{- if not .Values.etcd.endpoints }}
{{- $self := list . "etcd" }}
{{- $etcd := .Values.etcd }}
{{- $name := printf "%s-etcd" (include "dsec.name" .) }}
{{- $host := printf "$(POD_NAME).%s.%s" $name (include "dsec.domain" .) }}
{{- $members := list }}
{{- range include "dsec.etcdHosts" . | splitList " " }}
  {{- $members = append $members (printf "%s=https://%s:2380" (splitList "." . | first) .) }}
{{- end }}
apiVersion: v1
kind: Service
metadata: {{- include "dsec.metadata" $self | nindent 2 }}
spec:
  clusterIP: None
  # Members must find each other to become ready.
  publishNotReadyAddresses: true
  selector: {{- include "dsec.selector" $self | nindent 4 }}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "dsec.metadata" $self | nindent 2 }}
  annotations:
    dsec/members: {{ quote $etcd.replicas }}
spec:
  serviceName: {{ $name }}
  replicas: {{ $etcd.replicas }}
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "dsec.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "dsec.selector" $self | nindent 8 }}
    spec:
      {{- include "dsec.pod" . | nindent 6 }}
      {{- include "dsec.nobody" . | nindent 6 }}
      {{- include "dsec.spread" $self | nindent 6 }}
      nodeSelector: {{ toJson $etcd.nodeSelector }}
      tolerations: {{ toJson $etcd.tolerations }}
      containers:
        - name: etcd
          image: {{ $etcd.image | default (include "dsec.image" .) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - etcd
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --logger=zap
            - --auto-compaction-retention=1h
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=https://{{ $host }}:2379
            - --initial-advertise-peer-urls=https://{{ $host }}:2380
            - --initial-cluster={{ join "," $members }}
            - --initial-cluster-token={{ $name }}
            {{- range list "" "peer-" }}
            - --{{ . }}client-cert-auth
            - --{{ . }}trusted-ca-file=/etc/dsec/cluster/ca.crt
            - --{{ . }}cert-file=/etc/dsec/cluster/tls.crt
            - --{{ . }}key-file=/etc/dsec/cluster/tls.key
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          # It has no liveness probe: that path fails without a quorum, which no restart mends.
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $etcd.resources }}
          {{- include "dsec.confined" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/dsec, readOnly: true}
            - {name: data, mountPath: /var/lib/etcd}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              {{- include "dsec.keys" (list (include "dsec.credentials" .) "cluster" "ca.crt" "tls.crt" "tls.key") | nindent 14 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $etcd.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $etcd.storage }}}
---
{{ include "dsec.disruptionBudget" $self }}
{{- end }}
