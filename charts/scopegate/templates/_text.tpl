{{/* Helm reads an unquoted 123 or true as a number or a boolean. toString would make 1234567 into 1.234567e+06. */}}
{{- define "scopegate.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end -}}

{{- define "scopegate.textList" -}}
{{- $texts := list -}}
{{- range . }}{{ $texts = append $texts (include "scopegate.text" .) }}{{ end -}}
{{- toJson $texts -}}
{{- end -}}

{{/* A null value takes the entry out, as it does elsewhere in Helm. */}}
{{- define "scopegate.textMap" -}}
{{- $texts := dict -}}
{{- range $key, $value := . -}}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $texts $key (include "scopegate.text" $value) }}{{ end -}}
{{- end -}}
{{- toJson $texts -}}
{{- end -}}
