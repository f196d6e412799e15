apiVersion: v1
kind: ConfigMap
{{ include "scopegate.metadata" (dict "root" .) }}
{{ include "scopegate.files" . }}
