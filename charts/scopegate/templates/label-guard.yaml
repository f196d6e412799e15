{{- $selector := (include "scopegate.scope" . | fromJson).namespaceSelector | default dict -}}
{{- $keys := keys ($selector.matchLabels | default dict) -}}
{{- range $selector.matchExpressions }}{{ $keys = append $keys .key }}{{ end -}}
{{- /* The API server keeps the name label from changing, and adds it to every new Namespace. */ -}}
{{- $keys = without $keys "kubernetes.io/metadata.name" | uniq | sortAlpha -}}
{{- $read := dict -}}
{{- if .Values.labelGuard.enabled -}}
  {{- range $field, $found := include "scopegate.templateKeys" . | fromJson -}}
    {{- with without $found "kubernetes.io/metadata.name" }}{{ $_ := set $read $field (uniq . | sortAlpha) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.labelGuard.enabled (or $keys $read) -}}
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
  {{- $guards := list
    (dict "name" "changed" "field" "labels" "keys" $keys "decides" "whether Scopegate manages")
    (dict "name" "changedLabels" "field" "labels" "keys" $read.labels "decides" "what Scopegate provisions in")
    (dict "name" "changedAnnotations" "field" "annotations" "keys" $read.annotations "decides" "what Scopegate provisions in")
  }}
  variables:
    {{- range $guards }}
    {{- if .keys }}
    - name: {{ .name }}
      expression: >-
        {{ toJson .keys }}.filter(key, object.metadata.?{{ .field }}[?key]
        != (oldObject == null ? optional.none() : oldObject.metadata.?{{ .field }}[?key]))
    {{- end }}
    {{- end }}
  validations:
    {{- range $guards }}
    {{- if .keys }}
    {{- /* Checked at cluster scope, so that a wildcard Role inside the namespace does not pass. */}}
    - expression: >-
        size(variables.{{ .name }}) == 0
        || authorizer.group('scopegate.dev').resource('scopes').name(object.metadata.name).check('update').allowed()
      messageExpression: >-
        'the {{ trimSuffix "s" .field }} ' + variables.{{ .name }}[0] + ' decides {{ .decides }} this namespace;
        setting, changing or removing it takes "update" on scopes.scopegate.dev (ClusterRole {{ $instance }}:scope-editor)'
      reason: Forbidden
    {{- end }}
    {{- end }}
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
