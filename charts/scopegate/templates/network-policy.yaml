{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "scopegate.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels:
      {{- include "scopegate.podSelector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- range list "webhook" "ops" }}
    - ports:
        - protocol: TCP
          port: {{ index $.Values.ports . | int }}
      {{- with index $.Values.networkPolicy (print . "From") }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  egress:
    {{- toYaml .Values.networkPolicy.egress | nindent 4 }}
{{- end }}
