# Pods inherit their namespace's team, for cost reports. A namespace without one leaves them as they are.
apiVersion: scopegate.dev/v1
kind: MutationRule
metadata:
  name: team-label
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods] }
  mutations:
    - path: /metadata/labels/team
      value: namespaceObject.metadata.labels[?'team']
