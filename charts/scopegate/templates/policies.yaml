{{- /*
With live.policies, the chart's policies are a live source. A client-side apply copies an object into an annotation
of at most 256 KiB, so the text is cut into parts, which the replicas take only when all have the same revision.
*/ -}}
{{- if (.Values.live).policies }}
{{- $instance := include "scopegate.instance" . }}
{{- $parts := list (dict "data" dict "binaryData" dict) }}
{{- $size := 0 }}
{{- $digests := list }}
{{- range $name, $content := .Values.policies }}
  {{- if $content }}
    {{- $key := printf "policy.%s" $name }}
    {{- $digests = append $digests (print $key (sha256sum $content)) }}
    {{- /* UTF-16, as PowerShell saves it. */}}
    {{- $field := ternary "binaryData" "data" (contains "\x00" $content) }}
    {{- /* By characters, and by whole groups of base64. */}}
    {{- range regexFindAll "(?s).{1,1000}" (ternary $content (b64enc $content) (eq $field "data")) -1 }}
      {{- if gt $size 200000 }}
        {{- $parts = append $parts (dict "data" dict "binaryData" dict) }}
        {{- $size = 0 }}
      {{- end }}
      {{- $files := get (last $parts) $field }}
      {{- $size = add $size (len (toJson .)) (ternary 0 (mul 3 (len $key)) (hasKey $files $key)) }}
      {{- $_ := set $files $key (print (get $files $key) .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $names := list (printf "%s-chart-policies" $instance) }}
{{- range $index, $_ := rest $parts }}
  {{- $names = append $names (printf "%s-%d" (first $names) (add $index 2)) }}
{{- end }}
{{- range $index, $part := $parts }}
{{- $annotations := dict
  "scopegate.dev/revision" (join "," $digests | sha256sum | trunc 16)
  "scopegate.dev/keys" (keys $part.data $part.binaryData | sortAlpha | join ",")
}}
{{- if $index }}
  {{- $_ := set $annotations "scopegate.dev/continues" (first $names) }}
{{- else }}
  {{- $_ := set $annotations "scopegate.dev/parts" (join "," $names) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "scopegate.metadata" (dict "root" $ "name" (index $names $index) "labels" (dict "scopegate.dev/policies" $instance) "annotations" $annotations) }}
{{- with $part.data }}
data:
  {{- range $key, $text := . }}
  {{ quote $key }}: {{ include "scopegate.quoteFile" $text }}
  {{- end }}
{{- end }}
{{- with $part.binaryData }}
binaryData: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}
