{{- if .Values.dashboard.enabled -}}
{{- $instance := include "scopegate.instance" . -}}
{{- /* Grafana needs a uid and a title of its own for each installation's copy. */ -}}
{{- $dashboard := .Files.Get "files/dashboard.json" | fromJson -}}
{{- $_ := set $dashboard "uid" (print "scopegate-" (sha256sum $instance | trunc 12)) -}}
{{- $_ := set $dashboard "title" (printf "Scopegate (%s)" $instance) -}}
apiVersion: v1
kind: ConfigMap
{{ include "scopegate.metadata" (dict "root" . "suffix" "-dashboard" "labels" .Values.dashboard.labels) }}
data:
  {{ print $instance ".json" | quote }}: |
    {{- toPrettyJson $dashboard | nindent 4 }}
{{- end }}
