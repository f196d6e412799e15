# yaml-language-server: $schema=../config.schema.json
scope:
  namespaceSelector:
    matchLabels:
      scopegate.dev/managed: 'true'
policies: [./policies]
enforcement:
  existing: tolerate
  rollbackHours: 24
tenants:
  templates: [./tenant]
tls:
  dir: ../certs
