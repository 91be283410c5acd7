apiVersion: kscheduler/v1
kind: Scenario
name: A bit of everything
steps:
- addNodes: {pool: general, count: 2}
- addNodes: {like: n3, zone: c, labels: {rank: "9"}, taints: []}
- addNodes:
    allocatable: {cpu: "8", memory: 16Gi}
    taints: ["new=yes:PreferNoSchedule"]
- label: {nodes: [n2], set: {version: "1.10"}, remove: [rank]}
- taint: {pool: batch, add: ["going=soon:NoExecute"], remove: [batch]}
- cordon: {selector: {pool: batch}}
- uncordon: [n3]
- reschedule: {pod: shop/db}
- scale: {workload: shop/web, replicas: 3}
- setRequests: {workload: shop/ReplicaSet/web, container: main, requests: {cpu: 1500m, memory: 1Gi}}
- apply:
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: queue, namespace: shop}
    spec:
      replicas: 2
      selector: {matchLabels: {app: queue}}
      template:
        metadata: {labels: {app: queue}}
        spec:
          containers: [{name: main, resources: {requests: {cpu: 250m}}}]
      volumeClaimTemplates:
      - metadata: {name: data}
        spec: {storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  - apiVersion: batch/v1
    kind: Job
    metadata: {generateName: report-}
    spec:
      parallelism: 2
      completions: 1
      template:
        spec:
          containers: [{name: main}]
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: web, namespace: shop}
    spec: {maxUnavailable: 50%, selector: {matchLabels: {app: web}}}
- drain: n1
- loseNodes: {zone: c}
- loseZone: b
- removeNodes: n3
scheduler:
  config: {percentageOfNodesToScore: 100, podInitialBackoffSeconds: 1, podMaxBackoffSeconds: 5}
  preset: bin-packing
  weights: {PodTopologySpread: 5, ImageLocality: 0}
