{{/* Short enough for every suffix, and for the revision that a StatefulSet adds. */}}
{{- define "dsec.name" -}}
{{- ternary .Release.Name (printf "%s-dsec" .Release.Name) (contains "dsec" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "dsec.domain" -}}
{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "dsec.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* (list $ COMPONENT). These alone go on pods, so that a new version of the chart need not replace them. */}}
{{- define "dsec.selector" -}}
app.kubernetes.io/name: dsec
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* (list $ COMPONENT) */}}
{{- define "dsec.metadata" -}}
{{- $root := first . -}}
name: {{ include "dsec.name" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "dsec.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{/* What every pod's spec has. None talks to Kubernetes. */}}
{{- define "dsec.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "dsec.nobody" -}}
securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534, fsGroup: 65534}
{{- end }}

{{- define "dsec.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* (list $ POOL): where the pods of a pool run. */}}
{{- define "dsec.poolPlacement" -}}
{{- $pool := index (first .).Values (last .) -}}
nodeSelector: {{ merge (dict "dsec/pool" (last .) "kubernetes.io/os" "linux") $pool.nodeSelector | toJson }}
tolerations: {{ prepend $pool.tolerations (dict "key" "dsec/pool" "value" (last .)) | toJson }}
{{- with (first .).Values.node.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}

{{/* (list $ COMPONENT). A machine with no zone is left out of all spread constraints, so machines have an affinity. */}}
{{- define "dsec.spread" -}}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {{- include "dsec.selector" . | nindent 14 }}
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "dsec.selector" . | nindent 8 }}
{{- end }}

{{/* (list $ COMPONENT) */}}
{{- define "dsec.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "dsec.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "dsec.selector" . | nindent 6 }}
{{- end }}

{{- define "dsec.credentials" -}}
{{ .Values.credentials.existingSecret | default (printf "%s-credentials" (include "dsec.name" .)) }}
{{- end }}

{{/* The host names of the chart's etcd, with spaces between. */}}
{{- define "dsec.etcdHosts" -}}
{{- $name := printf "%s-etcd" (include "dsec.name" .) -}}
{{- range until (int .Values.etcd.replicas) }}{{ if . }} {{ end }}{{ $name }}-{{ . }}.{{ $name }}.{{ include "dsec.domain" $ }}{{ end -}}
{{- end }}

{{- define "dsec.gatewayHost" -}}
{{ include "dsec.name" . }}-gateway.{{ include "dsec.domain" . }}
{{- end }}

{{- define "dsec.gatewayScheme" -}}
{{ ternary "https" "http" .Values.gateway.tls.enabled }}
{{- end }}

{{- define "dsec.gatewayUrl" -}}
{{ include "dsec.gatewayScheme" . }}://{{ include "dsec.gatewayHost" . }}:{{ .Values.gateway.service.port }}
{{- end }}

{{/* (list SECRET DIRECTORY KEY...): a source of a projected volume. */}}
{{- define "dsec.keys" -}}
- secret:
    name: {{ first . | quote }}
    items:
      {{- range slice . 2 }}
      - {key: {{ . }}, path: {{ index $ 1 }}/{{ . }}}
      {{- end }}
{{- end }}

{{/* (list $ COMPONENT): what /etc/dsec holds for nodes and gateways alike. */}}
{{- define "dsec.configSources" -}}
{{- $root := first . -}}
- secret:
    name: {{ include "dsec.name" $root }}-{{ last . }}
{{ include "dsec.keys" (list (include "dsec.credentials" $root) "cluster" "ca.crt" "tls.crt" "tls.key") }}
{{- with $root.Values.etcd.existingSecret }}
{{ include "dsec.keys" (list . "etcd" "ca.crt" "tls.crt" "tls.key") }}
{{- end }}
{{- end }}
