# No container may be privileged: not an init or ephemeral one, nor one in a workload's template.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: no-privileged
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/ephemeralcontainers, replicationcontrollers]
      - apiGroups: [apps, batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, replicasets, statefulsets, daemonsets, jobs, cronjobs]
  variables:
    - name: pod
      expression: >-
        object.kind == 'Pod' ? object.spec
        : object.kind == 'CronJob' ? object.spec.jobTemplate.spec.template.spec
        : object.spec.template.spec
    - name: containers
      expression: >-
        variables.pod.containers + variables.pod.?initContainers.orValue([])
        + variables.pod.?ephemeralContainers.orValue([])
    - name: privileged
      expression: variables.containers.filter(c, c.?securityContext.?privileged.orValue(false)).map(c, c.name)
  validations:
    - expression: size(variables.privileged) == 0
      messageExpression: "'privileged containers are not allowed: ' + variables.privileged.join(', ')"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: no-privileged
spec:
  policyName: no-privileged
  validationActions: [Deny]
