{{- if .Values.priorityClassQuota -}}
apiVersion: v1
kind: ResourceQuota
{{ include "scopegate.metadata" (dict "root" .) }}
spec:
  hard:
    {{- /* Room for a rollout, in which old pods count until they have drained. */}}
    pods: {{ mul .Values.replicas 3 | add 3 | quote }}
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ quote .Values.priorityClassName }}]
{{- end }}
