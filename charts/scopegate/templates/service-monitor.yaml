{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "scopegate.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "scopegate.podSelector" . | nindent 6 }}
  endpoints:
    - port: ops
      path: /metrics
      interval: {{ quote .Values.serviceMonitor.interval }}
{{- end }}
