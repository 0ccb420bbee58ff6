{{/* A value as TOML. toToml would write every number as a float. JSON's escapes are TOML's, but for DEL. */}}
{{- define "dsec.tomlValue" -}}
{{- if kindIs "map" . -}}
  {{- $pairs := list -}}
  {{- range $key, $value := . -}}
    {{- if not (kindIs "invalid" $value) -}}
      {{- $pairs = append $pairs (printf "%s = %s" (include "dsec.tomlKey" $key) (include "dsec.tomlValue" $value)) -}}
    {{- end -}}
  {{- end -}}
  {{- printf "{%s}" (join ", " $pairs) -}}
{{- else if kindIs "slice" . -}}
  [{{ range $index, $value := . }}{{ if $index }}, {{ end }}{{ include "dsec.tomlValue" $value }}{{ end }}]
{{- else -}}
  {{- toRawJson . | replace "\x7f" "\\u007f" -}}
{{- end -}}
{{- end }}

{{- define "dsec.tomlKey" -}}
{{ if regexMatch "^[A-Za-z0-9_-]+$" . }}{{ . }}{{ else }}{{ include "dsec.tomlValue" . }}{{ end }}
{{- end }}

{{/* A map of tables as TOML. */}}
{{- define "dsec.tomlTables" -}}
{{- range $name, $table := . }}
[{{ include "dsec.tomlKey" $name }}]
{{- range $key, $value := $table }}
{{- if not (kindIs "invalid" $value) }}
{{ include "dsec.tomlKey" $key }} = {{ include "dsec.tomlValue" $value }}
{{- end }}
{{- end }}
{{ end -}}
{{- end }}

{{/* (list TABLE VALUES): adds those that are not empty. */}}
{{- define "dsec.setGiven" -}}
{{- range $key, $value := last . }}{{ if $value }}{{ $_ := set (first $) $key $value }}{{ end }}{{ end -}}
{{- end }}

{{/* (list $ TABLE): adds what [cluster] has for nodes and gateways alike. */}}
{{- define "dsec.setCluster" -}}
{{- $values := (first .).Values -}}
{{- $etcd := $values.etcd.endpoints -}}
{{- if not $etcd -}}
  {{- range include "dsec.etcdHosts" (first .) | splitList " " }}{{ $etcd = append $etcd (printf "https://%s:2379" .) }}{{ end -}}
{{- end -}}
{{- include "dsec.setGiven" (list (last .) (dict "etcd" $etcd "prefix" $values.cluster.prefix "lost_after" $values.cluster.lostAfter
      "ca_file" "cluster/ca.crt" "certificate" "cluster/tls.crt" "key" "cluster/tls.key")) -}}
{{- if $values.etcd.existingSecret -}}
  {{- include "dsec.setGiven" (list (last .) (dict "etcd_ca_file" "etcd/ca.crt" "etcd_certificate" "etcd/tls.crt" "etcd_key" "etcd/tls.key")) -}}
{{- end -}}
{{- end }}

{{- define "dsec.gatewayConfig" -}}
{{- $cluster := dict "token_file" "admin/token" "burst_above" .Values.cluster.burstAbove -}}
{{- include "dsec.setCluster" (list . $cluster) -}}
{{- $tables := dict "cluster" $cluster -}}
{{- if .Values.gateway.tls.enabled }}{{ $_ := set $tables "tls" (dict "certificate" "tls/tls.crt" "key" "tls/tls.key") }}{{ end -}}
listen = "{{ include "dsec.gatewayScheme" . }}://0.0.0.0:7070"
{{ include "dsec.tomlTables" (merge $tables (deepCopy .Values.gateway.settings)) }}
{{- end }}

{{/* (list $ POOL) */}}
{{- define "dsec.nodeConfig" -}}
{{- $values := (first .).Values -}}
{{- $pool := index $values (last .) -}}
{{- $cluster := dict "pool" (last .) "link" (printf "https://0.0.0.0:%d" (int $values.node.linkPort)) -}}
{{- include "dsec.setCluster" (list (first .) $cluster) -}}
{{- include "dsec.setGiven" (list $cluster (pick $pool "labels" "projects" "sandboxes")) -}}
{{- $tables := dict "cluster" $cluster "store" dict -}}
{{- include "dsec.setGiven" (list $tables.store $pool.store) -}}
{{- if and (eq (last .) "main") $values.burst.enabled -}}
  {{- include "dsec.setGiven" (list (set $tables "burst" dict).burst $values.burst.store) -}}
{{- end -}}
data_dir = "/var/lib/dsec/data"
cgroup_parent = "{{ $values.node.cgroup }}/sandboxes"
listen = ["unix:///run/dsec/dsec.sock", "http://127.0.0.1:{{ $values.node.healthPort }}"]
{{ include "dsec.tomlTables" (merge $tables (deepCopy $pool.settings)) }}
{{- end }}
