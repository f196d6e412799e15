apiVersion: v1
kind: Pod
metadata:
  name: nightly
  labels:
    app.kubernetes.io/name: nightly
spec:
  containers:
    - name: nightly
      image: registry.example.com/web:latest
