# Images must come from a registry in the ConfigMap at the end of this file.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allowed-registries
spec:
  paramKind: { apiVersion: v1, kind: ConfigMap }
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
    - name: prefixes
      expression: params.data.prefixes.split(' ')
    - name: foreign
      expression: variables.containers.map(c, c.image).filter(image, !variables.prefixes.exists(p, image.startsWith(p)))
  validations:
    - expression: size(variables.foreign) == 0
      messageExpression: "'images must start with ' + variables.prefixes.join(' or ') + ': ' + variables.foreign.join(', ')"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: allowed-registries
spec:
  policyName: allowed-registries
  validationActions: [Deny]
  paramRef: { name: allowed-registries, namespace: scopegate-system, parameterNotFoundAction: Deny }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: allowed-registries
  namespace: scopegate-system
data:
  # Each ends in a slash, or registry.example.com.evil.example would pass too.
  prefixes: registry.example.com/ mirror.example.com/
