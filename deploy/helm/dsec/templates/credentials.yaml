{{- if not .Values.credentials.existingSecret }}
{{- $days := 3650 }}
{{- $old := lookup "v1" "Secret" .Release.Namespace (include "dsec.credentials" .) }}
{{- $data := $old.data | default dict }}
{{- if not $data }}
  {{- $new := genCA "dsec cluster" $days }}
  {{- $data = dict "ca.crt" (b64enc $new.Cert) "ca.key" (b64enc $new.Key) "token" (randAlphaNum 48 | b64enc) }}
{{- end }}
{{- $ca := buildCustomCert (get $data "ca.crt") (get $data "ca.key") }}

{{- /* Links check no names, but etcd's clients and peers do. */}}
{{- $hosts := dict "tls" (include "dsec.etcdHosts" . | splitList " " | concat (list "localhost" "127.0.0.1")) }}
{{- $service := printf "%s-gateway" (include "dsec.name" .) }}
{{- $inNamespace := printf "%s.%s" $service .Release.Namespace }}
{{- $_ := set $hosts "gateway" (concat
      (list "localhost" "127.0.0.1" $service $inNamespace (printf "%s.svc" $inNamespace) (include "dsec.gatewayHost" .))
      .Values.gateway.tls.hosts) }}

{{- /* A certificate is made again only for other names. */}}
{{- range $file, $all := $hosts }}
  {{- if ne (join " " $all | b64enc) (get $data (printf "%s.hosts" $file)) }}
    {{- $addresses := list }}
    {{- $names := list }}
    {{- range $all }}
      {{- if regexMatch "^[0-9.]+$" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end }}
    {{- end }}
    {{- $made := genSignedCert "dsec" $addresses $names $days $ca }}
    {{- $_ := set $data (printf "%s.crt" $file) (b64enc $made.Cert) }}
    {{- $_ := set $data (printf "%s.key" $file) (b64enc $made.Key) }}
    {{- $_ := set $data (printf "%s.hosts" $file) (join " " $all | b64enc) }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "dsec.metadata" (list . "credentials") | nindent 2 }}
  annotations:
    # As etcd's volumes are.
    helm.sh/resource-policy: keep
data: {{- toYaml $data | nindent 2 }}
{{- end }}
