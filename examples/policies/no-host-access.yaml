# Pods may not use the node's namespaces, files or ports.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: no-host-access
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
  validations:
    - expression: >-
        !variables.pod.?hostNetwork.orValue(false) && !variables.pod.?hostPID.orValue(false)
        && !variables.pod.?hostIPC.orValue(false)
      message: hostNetwork, hostPID and hostIPC are not allowed
    - expression: variables.pod.?volumes.orValue([]).all(v, !has(v.hostPath))
      message: hostPath volumes are not allowed
    # On the host's network every port is a host port, though only a Pod is made to say so.
    - expression: >-
        variables.containers.all(c, c.?ports.orValue([]).all(p,
          p.?hostPort.orValue(0) == 0 && !variables.pod.?hostNetwork.orValue(false)))
      message: host ports are not allowed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: no-host-access
spec:
  policyName: no-host-access
  validationActions: [Deny]
