# Every Pod and workload says which application it belongs to.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: required-label
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, replicationcontrollers]
      - apiGroups: [apps, batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, replicasets, statefulsets, daemonsets, jobs, cronjobs]
  validations:
    - expression: object.metadata.?labels[?'app.kubernetes.io/name'].orValue('') != ''
      message: the label app.kubernetes.io/name is required
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: required-label
spec:
  policyName: required-label
  validationActions: [Deny]
