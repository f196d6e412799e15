{{- /*
Empty: the server writes the entries and the CA bundle, and Helm leaves alone what it never rendered.
Without the annotation, AKS edits the selectors.
*/ -}}
{{- range list "Validating" "Mutating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
{{ include "scopegate.metadata" (dict "root" $ "cluster" true "annotations" (dict "admissions.enforcer/disabled" "true")) }}
{{- end }}
