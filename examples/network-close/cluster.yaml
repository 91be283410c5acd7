# The database fills a1. Left to the default plugins, the web pod goes to the roomier b1.
apiVersion: v1
kind: Node
metadata:
  name: a1
  labels: {kubernetes.io/hostname: a1, topology.kubernetes.io/zone: a}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: a2
  labels: {kubernetes.io/hostname: a2, topology.kubernetes.io/zone: a}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: b1
  labels: {kubernetes.io/hostname: b1, topology.kubernetes.io/zone: b}
status:
  allocatable: {cpu: "16", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: shop}
spec:
  selector: {app: db}
---
apiVersion: v1
kind: Pod
metadata:
  name: db-0
  namespace: shop
  labels: {app: db}
spec:
  nodeName: a1
  containers:
    - {name: db, image: db, resources: {requests: {cpu: "4"}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  labels: {network-close.example.com/service: db}
spec:
  containers:
    - {name: web, image: web, resources: {requests: {cpu: "1"}}}
