{{/* The labels and annotations of a Namespace that tenant templates read or select by, as JSON. */}}
{{- define "scopegate.templateKeys" -}}
{{- $keys := dict "labels" list "annotations" list -}}
{{- range $name, $file := .Values.tenants.templates -}}
  {{- /* Keys are ASCII, so this reads UTF-16 as well. */ -}}
  {{- $text := regexReplaceAll `[^\x01-\x7f]` (toString $file) "" | replace "\r\n" "\n" | replace "\r" "\n" -}}
  {{- range $document := regexSplit `(?m)^---` $text -1 -}}
    {{- /* As JSON, it has no comments, folded lines or escapes to mislead a search. */ -}}
    {{- $parsed := fromYaml $document -}}
    {{- $json := hasPrefix "{" (trim $document) -}}
    {{- if and $parsed.Error (not $json) (contains "scopegate.dev/tenants" $document) -}}
      {{- fail (printf "tenants.templates.%s cannot be read, so the label guard cannot cover its selectors: %s" $name $parsed.Error) -}}
    {{- end -}}
    {{- $content := toJson $parsed -}}
    {{- /* Helm reads only the first of several JSON objects. */ -}}
    {{- if or $json $parsed.Error }}{{ $content = print $content (replace `\/` "/" $document) }}{{ end -}}
    {{- range regexFindAll `\$\{namespace\.(labels|annotations)\.[-\w./]+\}` $content -1 -}}
      {{- $parts := trimSuffix "}" . | splitn "." 3 -}}
      {{- $_ := set $keys $parts._1 (append (get $keys $parts._1) $parts._2) -}}
    {{- end -}}
    {{- range regexFindAll `"scopegate\.dev/tenants"\s*:\s*"[^"]*"` $content -1 -}}
      {{- range regexReplaceAll `^[^:]*:|\([^)]*\)|\\[nrt]` . " " | splitList "," -}}
        {{- with regexFind `[-\w./]+` . }}{{ $_ := set $keys "labels" (append $keys.labels .) }}{{ end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $keys -}}
{{- end -}}
