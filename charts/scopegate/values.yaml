# Names every object. Default: the release's name, followed by the chart's unless it contains that already.
instance: ''

# The sections from here to `server` become scopegate.yaml. Where that file takes paths, these take content
# by name, such as: --set-file policies.pods=policies/pods.yaml

scope:
  # Give at most one of these three. With none, namespaces labelled scopegate.dev/managed=true are managed.
  # That default is not written here, since Helm would merge it into a selector of yours.
  # namespaceSelector: { matchLabels: { tier: production } }
  # namespaces: [shop, billing]
  allNamespaces: false
  alwaysManaged: []
  exclude: [kube-system, kube-public, kube-node-lease]
  # watch, confirm or exact
  consistency: confirm

# Policy files.
policies: {}
# ES modules. Each may import "scopegate", but not another of them.
modules: {}
# Modules that are already in the image, or in one of extraVolumes, by absolute path.
modulePaths: []

# pod-security-baseline or pod-security-restricted, each as Deny, Warn or Audit.
presets: {}
# The Kubernetes version whose Pod Security Standards the presets follow, from 1.34 to 1.37.
podSecurityVersion: '1.34'

# Either of these lets Scopegate read Pods, LimitRanges and the built-in workloads.
enforcement:
  # Rules on Pods also check the Pod templates of built-in workloads.
  workloads: false
  # refuse or tolerate. With tolerate, a violation that is already stored only draws a warning.
  existing: refuse
  # With tolerate, for how long a workload may go back to an offence that it has mended, as in a rollback.
  rollbackHours: 0

live:
  # Read policies from ConfigMaps in this namespace that are labelled scopegate.dev/policies=<instance>.
  # The policies above become one: a change restarts nothing, and a typo fails the upgrade.
  policies: false
  # Look a paramRef up in the cluster. Its kind needs rbac.extraRules.
  params: false

license:
  # Empty, no Secret is watched.
  product: ''
  # The vendor's public keys, as SPKI PEM.
  publicKeys: {}
  # "managed" lets Scopegate read every Secret in the cluster; "own", only those in its namespace.
  from: managed
  graceDays: 0
  gateOnboarding: true

tenants:
  enabled: true
  # Manifests to apply in each tenant. Their kinds need rbac.extraRules.
  templates: {}
  # keep or delete
  onRemoval: keep
  # It may read Pods and the built-in workloads. Other kinds that your rules name need rbac.extraRules.
  audit: true
  # How many namespaces may start onboarding each second.
  perSecond: 20
  # Keep a report of its violations in each tenant.
  reports: false
  # Tell a new tenant's Pods to retry until its templates are applied.
  holdPods: false

tls:
  # managed: Scopegate issues and renews its certificate. cert-manager: that does. files: you do.
  mode: managed
  # For files: a Secret with ca.crt, tls.crt and tls.key.
  secretName: ''
  # For cert-manager: an issuer that fills in ca.crt. Empty, the chart makes a CA of its own.
  issuerRef: {}
  # PEM. Admit only clients with a certificate from this CA.
  clientCA: ''
  certificateDays: 90
  caDays: 3650

registration:
  # Empty, the API server calls the chart's Service.
  url: ''
  failurePolicy: Fail
  clusterFailurePolicy: Ignore
  timeoutSeconds: 10
  # Keep writes that provably pass inside the API server.
  screen: false

server:
  drainSeconds: 5
  leaseSeconds: 15
  maxInFlightMiB: 48

logLevel: info

labelGuard:
  # Setting, changing or removing a label of the selector, or a key that tenant templates use,
  # takes "update" on scopes.scopegate.dev.
  enabled: true

rbac:
  # Added to Scopegate's ClusterRole, for tenant templates, lookups, the audit and modules.
  extraRules: []
  # Who may read the rules, and so run `check` and `explain`. As in a RoleBinding, such as [{kind: Group, name: developers}].
  readers: []

serviceAccount:
  annotations: {}

image:
  # Build the Dockerfile, push it, and name it here.
  repository: scopegate
  # Default: the chart's appVersion.
  tag: ''
  digest: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 3
# Node's heap is sized from the memory limit, unless extraEnv has NODE_OPTIONS.
resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 512Mi }
# Default: server.drainSeconds plus 15.
# terminationGracePeriodSeconds: 20

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

priorityClassName: system-cluster-critical
# A ResourceQuota for that class, for clusters such as GKE that admit it only where a quota names it.
priorityClassQuota: false

# Keeps Scopegate's reads and its Lease from queueing in the API server behind the writes that wait for them.
flowSchema:
  enabled: true
  # An existing PriorityLevelConfiguration. Empty, the chart makes one.
  priorityLevel: ''

# A constraint without a labelSelector gets the one for Scopegate's pods.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
nodeSelector: { kubernetes.io/os: linux }
tolerations: []
# Empty, replicas prefer different nodes.
affinity: {}

podSecurityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }

commonLabels: {}
podLabels: {}
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# For a control plane that cannot reach pod addresses. It breaks restricted Pod Security.
hostNetwork: false
ports:
  webhook: 9443
  ops: 8081
service:
  port: 443
  annotations: {}

networkPolicy:
  enabled: false
  # NetworkPolicy peers. Empty is any source: the API server's addresses differ in every cluster.
  webhookFrom: []
  opsFrom: [{ namespaceSelector: {} }]
  # Egress rules, which must let Scopegate reach the API server.
  egress: [{}]

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# A PrometheusRule.
alerts:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: { grafana_dashboard: '1' }
