{{- /* The refusals that values.schema.json can't put into words. */ -}}
{{- $values := .Values }}
{{- if not $values.image.repository }}
  {{- fail "set image.repository to where you pushed the image of scripts/container-image" }}
{{- end }}

{{- range $name := ternary (list "main" "burst") (list "main") $values.burst.enabled }}
  {{- $url := (index $values $name).store.url }}
  {{- if not $url }}
    {{- fail (printf "set %s.store.url to the store that the pool's nodes share" $name) }}
  {{- end }}
  {{- if hasPrefix "/mnt/" $url }}
    {{- $volume := index (splitList "/" $url) 2 }}
    {{- range $user := list $name "main" }}
      {{- if not (hasKey (index $values $user).volumes $volume) }}
        {{- fail (printf "%s.store.url is %s, so %s.volumes needs one called %s" $name $url $user $volume) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range $name := list "main" "burst" "gateway" }}
  {{- range $table, $_ := (index $values $name).settings }}
    {{- if has (lower $table) (list "cluster" "tls") }}
      {{- fail (printf "%s.settings can't have [%s], which the chart writes from its other values" $name $table) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if eq (int $values.node.linkPort) (int $values.node.healthPort) }}
  {{- fail "node.linkPort and node.healthPort must differ" }}
{{- end }}
{{- if hasPrefix "/kubepods" $values.node.cgroup }}
  {{- fail "node.cgroup must lie outside the kubelet's cgroups" }}
{{- end }}
{{- if gt (int $values.burst.autoscaling.minMachines) (int $values.burst.autoscaling.maxMachines) }}
  {{- fail "burst.autoscaling.minMachines is above maxMachines" }}
{{- end }}
{{- if and $values.etcd.existingSecret (not $values.etcd.endpoints) }}
  {{- fail "etcd.existingSecret is for your own etcd: set etcd.endpoints too" }}
{{- end }}
{{- if and $values.etcd.endpoints (not $values.etcd.existingSecret) (not $values.credentials.existingSecret) }}
  {{- fail "your own etcd won't know a CA that Helm makes: set etcd.existingSecret or credentials.existingSecret" }}
{{- end }}
{{- if and $values.gateway.tls.hosts (or $values.gateway.tls.existingSecret $values.credentials.existingSecret) }}
  {{- fail "gateway.tls.hosts is for a certificate that Helm makes, and you bring your own" }}
{{- end }}
{{- if and $values.burst.enabled $values.burst.autoscaling.enabled (not (.Capabilities.APIVersions.Has "keda.sh/v1alpha1")) }}
  {{- fail "the burst pool's autoscaling needs KEDA: install it, or set burst.autoscaling.enabled=false" }}
{{- end }}

{{- if not $values.etcd.endpoints }}
  {{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (printf "%s-etcd" (include "dsec.name" .)) }}
    {{- $members := dig "metadata" "annotations" "dsec/members" "" . }}
    {{- if ne $members (toString $values.etcd.replicas) }}
      {{- fail (printf "etcd.replicas can't change after the install, and was %s" $members) }}
    {{- end }}
  {{- end }}
{{- end }}
