# The baseline Pod Security Standard of Kubernetes 1.34, as one policy for each control.
apiVersion: v1
kind: List
items:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-privileged }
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
        - expression: variables.containers.all(c, !c.?securityContext.?privileged.orValue(false))
          messageExpression: >-
            'container ' + variables.containers.filter(c, c.?securityContext.?privileged.orValue(false))
            .map(c, c.name).join(', ')
            + ': remove securityContext.privileged'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-privileged }
    spec: { policyName: pod-security-privileged, validationActions: [Deny] }

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-host-namespaces }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      validations:
        - expression: >-
            !object.spec.?hostNetwork.orValue(false)
          message: remove hostNetwork from the Pod
        - expression: >-
            !object.spec.?hostPID.orValue(false)
          message: remove hostPID from the Pod
        - expression: >-
            !object.spec.?hostIPC.orValue(false)
          message: remove hostIPC from the Pod
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-host-namespaces }
    spec: { policyName: pod-security-host-namespaces, validationActions: [Deny] }

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-host-process }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables: [*containers]
      validations:
        - expression: >-
            !object.spec.?securityContext.?windowsOptions.?hostProcess.orValue(false)
          message: remove securityContext.windowsOptions.hostProcess from the Pod
        - expression: >-
            variables.containers.all(c, !c.?securityContext.?windowsOptions.?hostProcess.orValue(false))
          messageExpression: >-
            'container ' + variables.containers.filter(c, c.?securityContext.?windowsOptions.?hostProcess.orValue(false))
            .map(c, c.name).join(', ')
            + ': remove securityContext.windowsOptions.hostProcess'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-host-process }
    spec: { policyName: pod-security-host-process, validationActions: [Deny] }

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-capabilities }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables:
        - *containers
        - name: harmless
          expression: >-
            ['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE', 'SETFCAP',
            'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT']
      validations:
        - expression: >-
            variables.containers.all(c,
            c.?securityContext.?capabilities.?add.orValue([]).all(name, name in variables.harmless))
          messageExpression: >-
            variables.containers.map(c, [string(c.name), c.?securityContext.?capabilities.?add.orValue([])
            .filter(name, !(name in variables.harmless)).join(', ')]).filter(found, found[1] != '')
            .map(found, 'container ' + found[0] + ': remove ' + found[1] + ' from securityContext.capabilities.add')
            .join('; ')
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-capabilities }
    spec: { policyName: pod-security-capabilities, validationActions: [Deny] }

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-host-path }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables: [*containers]
      validations:
        # What follows `false` never runs, and changes no verdict. It makes each mount part of the evidence, so that a
        # tolerated hostPath cannot be mounted again, made writable or widened.
        - expression: >-
            object.spec.?volumes.orValue([]).all(v, !has(v.hostPath)
            || false && variables.containers.all(c, c.?volumeMounts.orValue([]).all(m, m.name != v.name
            || false && m.?readOnly.orValue(false)
            && m.?subPath.orValue('') + m.?subPathExpr.orValue('') + m.?mountPropagation.orValue('') == '/')))
          messageExpression: >-
            'volume ' + object.spec.volumes.filter(v, has(v.hostPath)).map(v, v.name).join(', ')
            + ': replace hostPath with an emptyDir or a persistentVolumeClaim'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-host-path }
    spec: { policyName: pod-security-host-path, validationActions: [Deny] }

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-host-ports }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables: [*containers]
      validations:
        - expression: variables.containers.all(c, c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0))
          messageExpression: >-
            'container ' + variables.containers.filter(c, c.?ports.orValue([]).exists(p, p.?hostPort.orValue(0) != 0))
            .map(c, c.name).join(', ')
            + ': remove hostPort, and use a Service'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-host-ports }
    spec: { policyName: pod-security-host-ports, validationActions: [Deny] }

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-host-probes }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables: [*containers]
      validations:
        - expression: >-
            variables.containers.all(c,
            c.?livenessProbe.?httpGet.?host.orValue('') == '' && c.?livenessProbe.?tcpSocket.?host.orValue('') == ''
            && c.?readinessProbe.?httpGet.?host.orValue('') == '' && c.?readinessProbe.?tcpSocket.?host.orValue('') == ''
            && c.?startupProbe.?httpGet.?host.orValue('') == '' && c.?startupProbe.?tcpSocket.?host.orValue('') == ''
            && c.?lifecycle.?postStart.?httpGet.?host.orValue('') == ''
            && c.?lifecycle.?postStart.?tcpSocket.?host.orValue('') == ''
            && c.?lifecycle.?preStop.?httpGet.?host.orValue('') == ''
            && c.?lifecycle.?preStop.?tcpSocket.?host.orValue('') == '')
          messageExpression: >-
            'container ' + variables.containers.filter(c, !(
            c.?livenessProbe.?httpGet.?host.orValue('') == '' && c.?livenessProbe.?tcpSocket.?host.orValue('') == ''
            && c.?readinessProbe.?httpGet.?host.orValue('') == '' && c.?readinessProbe.?tcpSocket.?host.orValue('') == ''
            && c.?startupProbe.?httpGet.?host.orValue('') == '' && c.?startupProbe.?tcpSocket.?host.orValue('') == ''
            && c.?lifecycle.?postStart.?httpGet.?host.orValue('') == ''
            && c.?lifecycle.?postStart.?tcpSocket.?host.orValue('') == ''
            && c.?lifecycle.?preStop.?httpGet.?host.orValue('') == ''
            && c.?lifecycle.?preStop.?tcpSocket.?host.orValue('') == ''))
            .map(c, c.name).join(', ')
            + ': remove host from its probes and lifecycle hooks'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-host-probes }
    spec: { policyName: pod-security-host-probes, validationActions: [Deny] }

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: pod-security-apparmor
      # Older clusters do not have this field.
      annotations: { scopegate.dev/ignore-fields: appArmorProfile }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables: [*containers]
      validations:
        - expression: >-
            object.spec.?securityContext.?appArmorProfile.?type.orValue('RuntimeDefault') in ['RuntimeDefault', 'Localhost']
          message: set the Pod's securityContext.appArmorProfile.type to RuntimeDefault or Localhost
        - expression: >-
            variables.containers.all(c,
            c.?securityContext.?appArmorProfile.?type.orValue('RuntimeDefault') in ['RuntimeDefault', 'Localhost'])
          messageExpression: >-
            'container ' + variables.containers.filter(c,
            !(c.?securityContext.?appArmorProfile.?type.orValue('RuntimeDefault') in ['RuntimeDefault', 'Localhost']))
            .map(c, c.name).join(', ')
            + ': set securityContext.appArmorProfile.type to RuntimeDefault or Localhost'
        - expression: >-
            object.metadata.?annotations.orValue({}).all(k,
            !k.startsWith('container.apparmor.security.beta.kubernetes.io/')
            || object.metadata.annotations[k] in ['', 'runtime/default']
            || object.metadata.annotations[k].startsWith('localhost/'))
          messageExpression: >-
            'annotation ' + object.metadata.annotations.filter(k, !(
            !k.startsWith('container.apparmor.security.beta.kubernetes.io/')
            || object.metadata.annotations[k] in ['', 'runtime/default']
            || object.metadata.annotations[k].startsWith('localhost/'))).join(', ')
            + ': set it to runtime/default or localhost/PROFILE'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-apparmor }
    spec: { policyName: pod-security-apparmor, validationActions: [Deny] }

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-selinux }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables:
        - *containers
        - name: types
          expression: >-
            ['', 'container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t']
      validations:
        - expression: >-
            object.spec.?securityContext.?seLinuxOptions.?type.orValue('') in variables.types
            && object.spec.?securityContext.?seLinuxOptions.?user.orValue('') == ''
            && object.spec.?securityContext.?seLinuxOptions.?role.orValue('') == ''
          message: >-
            in the Pod's securityContext.seLinuxOptions, remove user and role, and use a type such as container_t
        - expression: >-
            variables.containers.all(c,
            c.?securityContext.?seLinuxOptions.?type.orValue('') in variables.types
            && c.?securityContext.?seLinuxOptions.?user.orValue('') == ''
            && c.?securityContext.?seLinuxOptions.?role.orValue('') == '')
          messageExpression: >-
            'container ' + variables.containers.filter(c, !(
            c.?securityContext.?seLinuxOptions.?type.orValue('') in variables.types
            && c.?securityContext.?seLinuxOptions.?user.orValue('') == ''
            && c.?securityContext.?seLinuxOptions.?role.orValue('') == ''))
            .map(c, c.name).join(', ')
            + ': in securityContext.seLinuxOptions, remove user and role, and use a type such as container_t'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-selinux }
    spec: { policyName: pod-security-selinux, validationActions: [Deny] }

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-proc-mount }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables: [*containers]
      validations:
        - expression: >-
            variables.containers.all(c, c.?securityContext.?procMount.orValue('Default') == 'Default')
          messageExpression: >-
            'container ' + variables.containers.filter(c, c.?securityContext.?procMount.orValue('Default') != 'Default')
            .map(c, c.name).join(', ')
            + ': remove securityContext.procMount'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-proc-mount }
    spec: { policyName: pod-security-proc-mount, validationActions: [Deny] }

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-seccomp }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables: [*containers]
      validations:
        - expression: >-
            object.spec.?securityContext.?seccompProfile.?type.orValue('RuntimeDefault') in ['RuntimeDefault', 'Localhost']
          message: set the Pod's securityContext.seccompProfile.type to RuntimeDefault or Localhost
        - expression: >-
            variables.containers.all(c,
            c.?securityContext.?seccompProfile.?type.orValue('RuntimeDefault') in ['RuntimeDefault', 'Localhost'])
          messageExpression: >-
            'container ' + variables.containers.filter(c,
            !(c.?securityContext.?seccompProfile.?type.orValue('RuntimeDefault') in ['RuntimeDefault', 'Localhost']))
            .map(c, c.name).join(', ')
            + ': set securityContext.seccompProfile.type to RuntimeDefault or Localhost'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-seccomp }
    spec: { policyName: pod-security-seccomp, validationActions: [Deny] }

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: pod-security-sysctls }
    spec:
      matchConstraints: *pods
      matchConditions: *new-code
      variables:
        - name: safe
          expression: >-
            ['kernel.shm_rmid_forced', 'net.ipv4.ip_local_port_range', 'net.ipv4.ip_local_reserved_ports',
            'net.ipv4.ip_unprivileged_port_start', 'net.ipv4.ping_group_range', 'net.ipv4.tcp_fin_timeout',
            'net.ipv4.tcp_keepalive_intvl', 'net.ipv4.tcp_keepalive_probes', 'net.ipv4.tcp_keepalive_time',
            'net.ipv4.tcp_rmem', 'net.ipv4.tcp_syncookies', 'net.ipv4.tcp_wmem']
      validations:
        - expression: object.spec.?securityContext.?sysctls.orValue([]).all(s, s.name in variables.safe)
          messageExpression: >-
            'remove ' + object.spec.securityContext.sysctls.map(s, s.name).filter(name, !(name in variables.safe))
            .join(', ') + ' from securityContext.sysctls'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: pod-security-sysctls }
    spec: { policyName: pod-security-sysctls, validationActions: [Deny] }
