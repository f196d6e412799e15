# What a new installation wants: helm install scopegate charts/scopegate -f examples/values.yaml …

# Refuse Pods that break the baseline Pod Security Standard.
presets:
  pod-security-baseline: Deny
# What already runs when a namespace is labelled keeps running, and is reported.
enforcement:
  existing: tolerate
  # A release that mends a violation can be rolled back for a day.
  rollbackHours: 24
# Writes that provably pass never leave the API server, so they go on while Scopegate is down.
registration:
  screen: true
# Policies change without a restart.
live:
  policies: true
