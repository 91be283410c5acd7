# A small cluster that gives every plugin and every descheduler strategy something to read.
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: n1
    resourceVersion: "1"
    creationTimestamp: "2025-01-01T00:00:00Z"
    labels: {kubernetes.io/hostname: n1, topology.kubernetes.io/zone: a, pool: general, rank: "3"}
  status:
    allocatable: {cpu: "4", memory: 8Gi, pods: "110", nvidia.com/gpu: "2"}
    conditions: [{type: Ready, status: "True", lastTransitionTime: "2025-01-01T00:00:00Z"}]
    images: [{names: ["web:1"], sizeBytes: 300000000}]
    nodeInfo: {kubeletVersion: v1.34.3}
- apiVersion: v1
  kind: Node
  metadata:
    name: n2
    labels: {kubernetes.io/hostname: n2, topology.kubernetes.io/zone: b, pool: general, rank: "7"}
  status:
    capacity: {cpu: "4", memory: 8Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: n3
    labels: {kubernetes.io/hostname: n3, topology.kubernetes.io/zone: b, pool: batch}
  spec:
    unschedulable: false
    taints: [{key: batch, value: only, effect: NoSchedule}]
  status:
    allocatable: {cpu: "2", memory: 4Gi, pods: "10"}
- {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: a}}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}
- apiVersion: node.k8s.io/v1
  kind: RuntimeClass
  metadata: {name: boxed}
  overhead: {podFixed: {cpu: 50m}}
  scheduling: {nodeSelector: {pool: general}}
- apiVersion: v1
  kind: LimitRange
  metadata: {name: usual, namespace: ml}
  spec:
    limits: [{type: Container, default: {memory: 1Gi}, max: {memory: 4Gi}, min: {memory: 1Mi}}]
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: web, namespace: shop, uid: web}
  spec:
    replicas: 2
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        containers: [{name: main, image: "web:1", resources: {requests: {cpu: "1"}}}]
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: logs, namespace: shop}
  spec:
    selector: {matchLabels: {app: logs}}
    template:
      metadata: {labels: {app: logs}}
      spec:
        containers: [{name: main, resources: {requests: {cpu: 100m}}}]
- {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {app: web}}}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: web, namespace: shop}
  spec: {minAvailable: 50%, selector: {matchLabels: {app: web}}}
  status: {disruptionsAllowed: 1, currentHealthy: 2, desiredHealthy: 1, expectedPods: 2}
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-1
    namespace: shop
    uid: web-1
    resourceVersion: "5"
    creationTimestamp: "2025-01-01T00:00:00Z"
    labels: {app: web}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
  spec:
    nodeName: n1
    priority: 0
    containers:
    - name: main
      image: "web:1"
      resources: {requests: {cpu: "1", memory: 1Gi}}
      ports: [{containerPort: 80, hostPort: 80, hostIP: 10.0.0.1}]
    topologySpreadConstraints:
    - maxSkew: 1
      minDomains: 2
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {matchLabels: {app: web}}
  status:
    phase: Running
    startTime: "2025-01-01T00:01:00Z"
    conditions: [{type: Ready, status: "True", lastTransitionTime: "2025-01-01T00:02:00Z"}]
    containerStatuses:
    - name: main
      restartCount: 9
      resources: {requests: {cpu: "1"}}
      allocatedResources: {cpu: "1"}
      state: {waiting: {reason: CrashLoopBackOff}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-2
    namespace: shop
    uid: web-2
    resourceVersion: "6"
    creationTimestamp: "2025-01-01T00:00:00Z"
    labels: {app: web}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
  spec:
    nodeName: n1
    containers: [{name: main, image: "web:1", resources: {requests: {cpu: "2"}}}]
    initContainers: [{name: proxy, restartPolicy: Always, resources: {requests: {cpu: 100m}}}]
    affinity:
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 10
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector: {matchExpressions: [{key: app, operator: In, values: [web]}]}
            namespaceSelector: {matchLabels: {team: a}}
  status: {phase: Running, startTime: "2025-01-01T00:03:00Z"}
- apiVersion: v1
  kind: Pod
  metadata: {name: db, namespace: shop, labels: {app: db}}
  spec:
    nodeName: n2
    containers: [{name: main, resources: {limits: {cpu: "2", memory: 2Gi}}}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
- apiVersion: v1
  kind: Pod
  metadata: {name: urgent, namespace: shop, labels: {app: urgent}}
  spec:
    priorityClassName: high
    runtimeClassName: boxed
    resources: {requests: {cpu: "3"}}
    containers: [{name: main}]
    volumes: [{name: cache, persistentVolumeClaim: {claimName: cache}}]
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions: [{key: rank, operator: Gt, values: ["1"]}]
          - matchFields: [{key: metadata.name, operator: In, values: [n3]}]
        preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 5, preference: {matchExpressions: [{key: pool, operator: Exists}]}}
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: topology.kubernetes.io/zone
          labelSelector: {matchLabels: {app: db}}
  status: {nominatedNodeName: n1}
- apiVersion: v1
  kind: Pod
  metadata:
    name: train
    namespace: ml
    labels: {scheduling.x-k8s.io/pod-group: train}
  spec:
    containers: [{name: main, resources: {requests: {cpu: 500m}}}]
    tolerations:
    - {key: batch, operator: Equal, value: only, effect: NoSchedule}
    - {key: gone, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
    resourceClaims: [{name: gpu, resourceClaimName: gpu}]
- apiVersion: scheduling.x-k8s.io/v1alpha1
  kind: PodGroup
  metadata: {name: train, namespace: ml}
  spec: {minMember: 1, minResources: {cpu: 500m}, scheduleTimeoutSeconds: 30}
- apiVersion: scheduling.x-k8s.io/v1alpha1
  kind: ElasticQuota
  metadata: {name: ml, namespace: ml}
  spec: {min: {cpu: "1"}, max: {cpu: "2"}}
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: fast}
  provisioner: csi.test
  volumeBindingMode: WaitForFirstConsumer
  allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [a, b]}]}]
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: csi.test}, spec: {storageCapacity: true}}
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: n2}
  spec: {drivers: [{name: csi.test, allocatable: {count: 1}}]}
- apiVersion: storage.k8s.io/v1
  kind: CSIStorageCapacity
  metadata: {name: room, namespace: shop}
  storageClassName: fast
  nodeTopology: {matchLabels: {pool: general}}
  capacity: 10Gi
- apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  metadata: {name: data}
  spec: {attacher: csi.test, nodeName: n2, source: {persistentVolumeName: data}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: data, labels: {topology.kubernetes.io/zone: b}}
  spec:
    capacity: {storage: 1Gi}
    csi: {driver: csi.test, volumeHandle: data}
    claimRef: {namespace: shop, name: data}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: spare}
  spec:
    storageClassName: fast
    accessModes: [ReadWriteOnce]
    capacity: {storage: 2Gi}
    nodeAffinity:
      required: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [batch]}]}]}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, namespace: shop, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
  spec: {volumeName: data, accessModes: [ReadWriteOncePod]}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: cache, namespace: shop}
  spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: {name: gpu}
  spec:
    selectors: [{cel: {expression: 'device.attributes["gpu.test"].cores > 1'}}]
    config: [{opaque: {driver: gpu.test, parameters: {share: 0.5}}}]
- apiVersion: resource.k8s.io/v1beta1
  kind: ResourceSlice
  metadata: {name: n3}
  spec:
    driver: gpu.test
    nodeName: n3
    pool: {name: n3, generation: 1, resourceSliceCount: 1}
    devices:
    - name: gpu-0
      basic:
        attributes: {cores: {int: 8}, driver: {version: 1.2.3}}
        capacity: {memory: {value: 16Gi}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: gpu, namespace: ml}
  spec:
    devices:
      constraints: [{matchAttribute: gpu.test/driver}]
      requests:
      - name: one
        exactly:
          deviceClassName: gpu
          count: 1
          selectors:
          - cel: {expression: 'device.capacity["gpu.test"].memory.compareTo(quantity("1Gi")) > 0'}
- apiVersion: v1
  kind: Event
  metadata: {name: urgent.1, namespace: shop}
  involvedObject: {kind: Pod, namespace: shop, name: urgent}
  reason: FailedScheduling
  message: 0/3 nodes are available
  count: 2
  lastTimestamp: "2025-06-01T11:00:00Z"
- apiVersion: metrics.k8s.io/v1beta1
  kind: NodeMetrics
  metadata: {name: n1}
  timestamp: "2025-06-01T12:00:00Z"
  window: 20s
  usage: {cpu: 1500000000n, memory: 2097152Ki}
- apiVersion: metrics.k8s.io/v1beta1
  kind: PodMetrics
  metadata: {name: web-1, namespace: shop}
  timestamp: "2025-06-01T12:00:00Z"
  window: 20s
  containers: [{name: main, usage: {cpu: 250m, memory: 100Mi}}]
- {apiVersion: v1, kind: ConfigMap, metadata: {name: unused}, data: {a: b}}
kind: List
