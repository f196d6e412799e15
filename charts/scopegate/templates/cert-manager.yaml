{{- if eq .Values.tls.mode "cert-manager" -}}
{{- $instance := include "scopegate.instance" . -}}
{{- $issuer := .Values.tls.issuerRef -}}
{{- $host := printf "%s.%s.svc" (include "scopegate.service" .) .Release.Namespace -}}
{{- with .Values.registration.url }}{{ $host = (urlParse .).hostname }}{{ end -}}
{{- if not $issuer -}}
{{- $issuer = dict "kind" "Issuer" "name" (print $instance "-ca") -}}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "scopegate.metadata" (dict "root" . "suffix" "-self-signed") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "scopegate.metadata" (dict "root" . "suffix" "-ca") }}
spec:
  isCA: true
  commonName: Scopegate CA
  duration: {{ mulf .Values.tls.caDays 24 | ceil | int }}h0m0s
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Never }
  secretName: {{ quote $issuer.name }}
  secretTemplate:
    labels:
      scopegate.dev/instance: {{ quote $instance }}
  issuerRef:
    kind: Issuer
    name: {{ print $instance "-self-signed" | quote }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "scopegate.metadata" (dict "root" . "suffix" "-ca") }}
spec:
  ca:
    secretName: {{ quote $issuer.name }}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "scopegate.metadata" (dict "root" . "suffix" "-serving") }}
spec:
  {{ ternary "ipAddresses" "dnsNames" (regexMatch "^[0-9.]+$|:" $host) }}: [{{ quote $host }}]
  usages: [digital signature, server auth]
  duration: {{ mulf .Values.tls.certificateDays 24 | ceil | int }}h0m0s
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Always }
  secretName: {{ include "scopegate.mountedSecret" . | quote }}
  secretTemplate:
    labels:
      scopegate.dev/instance: {{ quote $instance }}
  issuerRef: {{ toJson $issuer }}
{{- end }}
