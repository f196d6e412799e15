apiVersion: v1
kind: Service
{{ include "scopegate.metadata" (dict "root" . "name" (include "scopegate.service" .) "annotations" .Values.service.annotations) }}
spec:
  selector:
    {{- include "scopegate.podSelector" . | nindent 4 }}
  ports:
    - name: https
      port: {{ int .Values.service.port }}
      targetPort: webhook
    - name: ops
      port: {{ int .Values.ports.ops }}
      targetPort: ops
