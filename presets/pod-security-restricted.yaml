# What the restricted Pod Security Standard of Kubernetes 1.34 adds to pod-security-baseline.yaml.
# It needs that file beside it: nothing that the baseline refuses is refused again here.
apiVersion: v1
kind: List
items:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-privilege-escalation }
    spec:
      matchConstraints: &pods
        resourceRules:
          - apiGroups: ['']
            apiVersions: [v1]
            operations: [CREATE, UPDATE]
            resources: [pods, pods/ephemeralcontainers]
      # Like Pod Security admission, judge an update only if it gives the Pod something new to run.
      matchConditions: &new-code
        - name: runs-something-new
          expression: >-
            oldObject == null
            || object.spec.containers.map(c, c.image) != oldObject.spec.containers.map(c, c.image)
            || object.spec.?initContainers.orValue([]).map(c, c.image)
            != oldObject.spec.?initContainers.orValue([]).map(c, c.image)
            || size(object.spec.?ephemeralContainers.orValue([]))
            != size(oldObject.spec.?ephemeralContainers.orValue([]))
      variables:
        - &containers
          name: containers
          expression: >-
            object.spec.containers + object.spec.?initContainers.orValue([])
            + object.spec.?ephemeralContainers.orValue([])
      validations:
        - expression: >-
            object.spec.?os.?name.orValue('') == 'windows'
            || variables.containers.all(c, !c.?securityContext.?allowPrivilegeEscalation.orValue(true))
          messageExpression: >-
            'container ' + variables.containers.filter(c, c.?securityContext.?allowPrivilegeEscalation.orValue(true))
            .map(c, c.name).join(', ')
            + ': set securityContext.allowPrivilegeEscalation to false'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-privilege-escalation }
    spec: { policyName: pod-security-privilege-escalation, validationActions: [Deny] }

  # hostPath is left to pod-security-host-path. A volume with nothing but a name is an emptyDir.
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: pod-security-volume-types
      # Older clusters do not have this field.
      annotations: { scopegate.dev/ignore-fields: image }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      validations:
        - expression: >-
            object.spec.?volumes.orValue([]).all(v,
            has(v.configMap) || has(v.csi) || has(v.downwardAPI) || has(v.emptyDir) || has(v.ephemeral)
            || has(v.image) || has(v.persistentVolumeClaim) || has(v.projected) || has(v.secret)
            || has(v.hostPath) || size(v) == 1)
          messageExpression: >-
            'volume ' + object.spec.volumes.filter(v, !(
            has(v.configMap) || has(v.csi) || has(v.downwardAPI) || has(v.emptyDir) || has(v.ephemeral)
            || has(v.image) || has(v.persistentVolumeClaim) || has(v.projected) || has(v.secret)
            || has(v.hostPath) || size(v) == 1)).map(v, v.name).join(', ')
            + ': mount it through a persistentVolumeClaim or csi'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-volume-types }
    spec: { policyName: pod-security-volume-types, validationActions: [Deny] }

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-run-as-non-root }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables: [*containers]
      validations:
        - expression: object.spec.?securityContext.?runAsNonRoot.orValue(true) == true
          message: set the Pod's securityContext.runAsNonRoot to true
        - expression: >-
            variables.containers.all(c,
            c.?securityContext.?runAsNonRoot.orValue(object.spec.?securityContext.?runAsNonRoot.hasValue()) == true)
          messageExpression: >-
            'container ' + variables.containers.filter(c,
            !c.?securityContext.?runAsNonRoot.orValue(object.spec.?securityContext.?runAsNonRoot.hasValue()))
            .map(c, c.name).join(', ')
            + ': set securityContext.runAsNonRoot to true, there or on the Pod'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-run-as-non-root }
    spec: { policyName: pod-security-run-as-non-root, validationActions: [Deny] }

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-run-as-user }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables: [*containers]
      validations:
        - expression: object.spec.?securityContext.?runAsUser.orValue(1) != 0
          message: set the Pod's securityContext.runAsUser to a user other than 0
        - expression: variables.containers.all(c, c.?securityContext.?runAsUser.orValue(1) != 0)
          messageExpression: >-
            'container ' + variables.containers.filter(c, c.?securityContext.?runAsUser.orValue(1) == 0)
            .map(c, c.name).join(', ')
            + ': set securityContext.runAsUser to a user other than 0'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-run-as-user }
    spec: { policyName: pod-security-run-as-user, validationActions: [Deny] }

  # A profile of the wrong type is left to pod-security-seccomp.
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-seccomp-required }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables: [*containers]
      validations:
        - expression: >-
            object.spec.?os.?name.orValue('') == 'windows'
            || object.spec.?securityContext.?seccompProfile.hasValue()
            || variables.containers.all(c, c.?securityContext.?seccompProfile.hasValue())
          messageExpression: >-
            'container ' + variables.containers.filter(c, !c.?securityContext.?seccompProfile.hasValue())
            .map(c, c.name).join(', ')
            + ': set securityContext.seccompProfile.type to RuntimeDefault, there or on the Pod'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-seccomp-required }
    spec: { policyName: pod-security-seccomp-required, validationActions: [Deny] }

  # These are what the baseline allows, less NET_BIND_SERVICE. Others are left to pod-security-capabilities.
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-drop-capabilities }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables:
        - *containers
        - name: baselineOnly
          expression: >-
            ['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'SETFCAP',
            'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT']
      validations:
        - expression: >-
            object.spec.?os.?name.orValue('') == 'windows'
            || variables.containers.all(c, 'ALL' in c.?securityContext.?capabilities.?drop.orValue([]))
          messageExpression: >-
            'container ' + variables.containers.filter(c, !('ALL' in c.?securityContext.?capabilities.?drop.orValue([])))
            .map(c, c.name).join(', ')
            + ': set securityContext.capabilities.drop to [ALL]'
        - expression: >-
            variables.containers.all(c,
            c.?securityContext.?capabilities.?add.orValue([]).all(name, !(name in variables.baselineOnly)))
          messageExpression: >-
            'container ' + variables.containers.filter(c,
            c.?securityContext.?capabilities.?add.orValue([]).exists(name, name in variables.baselineOnly))
            .map(c, c.name).join(', ')
            + ': add nothing but NET_BIND_SERVICE in securityContext.capabilities'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-drop-capabilities }
    spec: { policyName: pod-security-drop-capabilities, validationActions: [Deny] }
