apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
  labels:
    app.kubernetes.io/name: cache
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cache
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cache
    spec:
      initContainers:
        - name: tune-kernel
          image: registry.example.com/sysctl:2.0
          securityContext:
            privileged: true
      containers:
        - name: cache
          image: registry.example.com/cache:7.2
