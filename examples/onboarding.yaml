# Tenant templates for an ordinary onboarding. Each tenant needs the label "team",
# and Scopegate's own namespace a Secret named "registry".
apiVersion: v1
kind: ResourceQuota
metadata:
  name: tier
  annotations: { scopegate.dev/tenants: tier=gold }
spec: { hard: { pods: '100' } }
---
# It may have the same name, since no tenant gets both.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: tier
  annotations: { scopegate.dev/tenants: tier!=gold }
spec: { hard: { pods: '20' } }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: team
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit }
subjects:
  - { kind: Group, name: 'team-${namespace.labels.team}' }
---
apiVersion: v1
kind: Secret
metadata:
  name: pull
  annotations: { scopegate.dev/copy-from: registry }
---
# "pull" is added beside any pull Secrets that the tenant has there.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: default
  annotations: { scopegate.dev/adopt: 'true' }
imagePullSecrets: [{ name: pull }]
