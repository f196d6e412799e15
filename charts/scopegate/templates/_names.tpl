{{/* An alias or a release name may hold characters that a DNS label may not. */}}
{{- define "scopegate.instance" -}}
{{- $chart := lower .Chart.Name -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name $chart) (contains $chart .Release.Name) -}}
{{- include "scopegate.text" .Values.instance | default (regexReplaceAll "[^a-z0-9]" $name "-" | trunc 63 | trimAll "-") -}}
{{- end -}}

{{/* Unlike other names, a Service's must start with a letter. */}}
{{- define "scopegate.service" -}}
{{- $instance := include "scopegate.instance" . -}}
{{- ternary $instance (printf "scopegate-%s" $instance) (regexMatch "^[a-z]" $instance) | trunc 63 | trimAll "-" -}}
{{- end -}}

{{/* Empty in managed mode, where the server reads <instance>-tls through the API. */}}
{{- define "scopegate.mountedSecret" -}}
{{- if eq .Values.tls.mode "cert-manager" -}}
{{- include "scopegate.instance" . }}-serving
{{- else -}}
{{- include "scopegate.text" .Values.tls.secretName -}}
{{- end -}}
{{- end -}}

{{- define "scopegate.podSelector" -}}
app.kubernetes.io/name: scopegate
scopegate.dev/instance: {{ include "scopegate.instance" . | quote }}
{{- end -}}

{{/* Takes (list $ extraLabels). The instance label exempts an object from Scopegate's own rules. */}}
{{- define "scopegate.labels" -}}
{{- $root := first . -}}
{{- $selector := include "scopegate.podSelector" $root | fromYaml -}}
{{- $labels := dict "app.kubernetes.io/instance" $root.Release.Name "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- range list $root.Values.commonLabels (last .) -}}
  {{- range $key, $value := include "scopegate.textMap" . | fromJson -}}
    {{- if hasKey $selector $key -}}
      {{- fail (printf "the label %s is the chart's own; take it out of the labels in your values" $key) -}}
    {{- end -}}
    {{- $_ := set $labels $key $value -}}
  {{- end -}}
{{- end -}}
{{- merge $labels $selector | toYaml -}}
{{- end -}}

{{/* Takes a dict: root, and optionally name or suffix, labels, annotations and cluster (true for no namespace). */}}
{{- define "scopegate.metadata" -}}
metadata:
  name: {{ .name | default (print (include "scopegate.instance" .root) (.suffix | default "")) | quote }}
  {{- if not .cluster }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "scopegate.labels" (list .root .labels) | nindent 4 }}
  {{- with .annotations }}
  annotations: {{ include "scopegate.textMap" . }}
  {{- end }}
{{- end -}}
