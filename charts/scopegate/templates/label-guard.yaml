{{- $selector := (include "scopegate.scope" . | fromJson).namespaceSelector | default dict -}}
{{- $keys := keys ($selector.matchLabels | default dict) -}}
{{- range $selector.matchExpressions }}{{ $keys = append $keys .key }}{{ end -}}
{{- /* The API server keeps the name label from changing, and adds it to every new Namespace. */ -}}
{{- $keys = without $keys "kubernetes.io/metadata.name" | uniq | sortAlpha -}}
{{- if and .Values.labelGuard.enabled $keys -}}
{{- $instance := include "scopegate.instance" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "scopegate.metadata" (dict "root" . "cluster" true "suffix" "-label-guard") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- /*
      A label given at creation enrols a namespace or, under NotIn, opts it out, just as a later one does.
      Both subresources can write labels too.
      */}}
      - apiGroups: ['']
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces, namespaces/status, namespaces/finalize]
  variables:
    - name: changed
      expression: >-
        {{ toJson $keys }}.filter(key, object.metadata.?labels[?key]
        != (oldObject == null ? optional.none() : oldObject.metadata.?labels[?key]))
  validations:
    {{- /* Checked at cluster scope, so that a wildcard Role inside the namespace does not pass. */}}
    - expression: >-
        size(variables.changed) == 0
        || authorizer.group('scopegate.dev').resource('scopes').name(object.metadata.name).check('update').allowed()
      messageExpression: >-
        'the label ' + variables.changed[0] + ' decides whether Scopegate manages this namespace;
        setting, changing or removing it takes "update" on scopes.scopegate.dev (ClusterRole {{ $instance }}:scope-editor)'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "scopegate.metadata" (dict "root" . "cluster" true "suffix" "-label-guard") }}
spec:
  policyName: {{ printf "%s-label-guard" $instance | quote }}
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "scopegate.metadata" (dict "root" . "cluster" true "suffix" ":scope-editor") }}
rules:
  - apiGroups: [scopegate.dev]
    resources: [scopes]
    verbs: [update]
{{- end }}
