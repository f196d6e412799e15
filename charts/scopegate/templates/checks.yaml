{{- /* Renders nothing. It refuses values that the schema allows one by one, but that contradict each other. */ -}}
{{- $scope := include "scopegate.scope" . | fromJson -}}
{{- with .Values.scope -}}
  {{- $selects := kindIs "map" .namespaceSelector -}}
  {{- $lists := kindIs "slice" .namespaces -}}
  {{- if and $selects $lists -}}
    {{- fail "scope.namespaces and scope.namespaceSelector exclude each other; to add names to a selector, use scope.alwaysManaged" -}}
  {{- else if and .allNamespaces (or $selects $lists) -}}
    {{- fail "scope.allNamespaces excludes scope.namespaces and scope.namespaceSelector; give only one" -}}
  {{- else if and $lists (not .namespaces) -}}
    {{- fail "scope.namespaces must not be empty; leave it out to manage scopegate.dev/managed=true, or set scope.allNamespaces" -}}
  {{- else if and $selects (not $scope.namespaceSelector) -}}
    {{- fail "scope.namespaceSelector must not be empty; leave it out to manage scopegate.dev/managed=true, or set scope.allNamespaces" -}}
  {{- end -}}
{{- end -}}
{{- range ($scope.namespaceSelector).matchExpressions -}}
  {{- if eq (has .operator (list "In" "NotIn")) (empty .values) -}}
    {{- fail (printf "scope.namespaceSelector: %s on %q %s" .operator .key (ternary "needs at least one value" "takes no values" (empty .values))) -}}
  {{- end -}}
{{- end -}}
{{- range $key := list "namespaces" "alwaysManaged" -}}
  {{- range index $scope $key -}}
    {{- if has . $scope.exclude -}}
      {{- fail (printf "%q is in both scope.%s and scope.exclude; take it out of one" . $key) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if has .Release.Namespace $scope.exclude -}}
  {{- fail (printf "%q is in scope.exclude, but Scopegate's own namespace is always managed; install it in a namespace of its own" .Release.Namespace) -}}
{{- end -}}

{{- with .Values.license -}}
  {{- $keys := values (.publicKeys | default dict) | compact -}}
  {{- if eq (empty $keys) (ne (include "scopegate.text" .product) "") -}}
    {{- fail "license.product and license.publicKeys need each other; give both, or neither" -}}
  {{- end -}}
  {{- range $name, $pem := .publicKeys -}}
    {{- if contains "PRIVATE KEY" (toString $pem | replace "\x00" "") -}}
      {{- fail (printf "license.publicKeys.%s is a private key, which must stay with the vendor; use the public one" $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- if values (.Values.tenants.templates | default dict) | compact -}}
  {{- if not .Values.tenants.enabled -}}
    {{- fail "tenants.templates would never be applied, since tenants.enabled is false" -}}
  {{- end -}}
{{- end -}}

{{- if and .Values.tenants.reports (not (include "scopegate.audits" .)) -}}
  {{- fail "tenants.reports would never be written, since tenants.enabled or tenants.audit is false" -}}
{{- end -}}

{{- with .Values.registration.url -}}
  {{- $host := index (splitList "/" .) 2 -}}
  {{- $port := regexFind `:\d+$` $host | trimPrefix ":" | float64 -}}
  {{- if or (gt $port 65535.0) (not (regexMatch `^(\[[\da-fA-F:.]+\]|[^\s:<>^|%\[\]]+)(:\d*)?$` $host)) -}}
    {{- fail "registration.url must be an https:// URL with a valid host and port" -}}
  {{- end -}}
{{- end -}}

{{- with .Values.tls -}}
  {{- if and (eq .mode "files") (not .secretName) -}}
    {{- fail "tls.mode=files needs tls.secretName, a Secret with ca.crt, tls.crt and tls.key" -}}
  {{- else if and (ne .mode "files") .secretName -}}
    {{- fail (printf "tls.secretName is for tls.mode=files, and the mode is %s" .mode) -}}
  {{- else if and (ne .mode "cert-manager") .issuerRef -}}
    {{- fail (printf "tls.issuerRef is for tls.mode=cert-manager, and the mode is %s" .mode) -}}
  {{- else if contains "PRIVATE KEY" (.clientCA | default "") -}}
    {{- fail "tls.clientCA holds a private key, and would be stored in a ConfigMap; give only the certificate" -}}
  {{- end -}}
{{- end -}}

{{- if eq (int .Values.ports.webhook) (int .Values.ports.ops) -}}
  {{- fail "ports.webhook and ports.ops must differ" -}}
{{- else if eq (int .Values.service.port) (int .Values.ports.ops) -}}
  {{- fail "service.port and ports.ops must differ, since the Service has both" -}}
{{- end -}}
{{- if and .Values.hostNetwork .Values.networkPolicy.enabled -}}
  {{- fail "networkPolicy.enabled and hostNetwork exclude each other: a NetworkPolicy cannot be relied on for pods in the host's network" -}}
{{- end -}}
{{- if and .Values.priorityClassQuota (not .Values.priorityClassName) -}}
  {{- fail "priorityClassQuota needs priorityClassName" -}}
{{- end -}}

{{- $needed := add (ceil .Values.server.drainSeconds | int) 12 -}}
{{- with .Values.terminationGracePeriodSeconds -}}
  {{- if le (int .) $needed -}}
    {{- fail (printf "terminationGracePeriodSeconds must be over %d, which is server.drainSeconds and 12 s for the last reviews; leave it out to have it fit" $needed) -}}
  {{- end -}}
{{- end -}}
