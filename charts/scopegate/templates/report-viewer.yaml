{{- if .Values.tenants.reports -}}
{{- /* Kubernetes folds this into the roles view, edit and admin. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "scopegate.metadata" (dict "root" . "cluster" true "suffix" ":report-viewer" "labels" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) }}
rules:
  - apiGroups: [openreports.io, wgpolicyk8s.io]
    resources: [reports, policyreports]
    verbs: [get, list, watch]
{{- end }}
