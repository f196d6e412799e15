# With --cluster-dir this folder stands in for the cluster. Edit a label and the running server follows.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    scopegate.dev/managed: 'true'
    team: retail
---
apiVersion: v1
kind: Namespace
metadata:
  name: playground
