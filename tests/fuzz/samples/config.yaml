apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
parallelism: 4
percentageOfNodesToScore: 50
podInitialBackoffSeconds: 2
podMaxBackoffSeconds: 20
leaderElection: {leaderElect: false}
extenders:
- urlPrefix: http://127.0.0.1:1/never-called
  filterVerb: filter
  prioritizeVerb: prioritize
  weight: 2
  httpTimeout: 1s
  managedResources: [{name: example.test/licence, ignoredByScheduler: true}]
profiles:
- schedulerName: default-scheduler
  plugins:
    multiPoint:
      enabled:
      - name: Coscheduling
      - name: CapacityScheduling
      - name: FairShareSort
      - {name: LoadAware, weight: 2}
      disabled: [{name: PrioritySort}]
    score:
      enabled: [{name: NodeAffinity, weight: 5}]
      disabled: [{name: ImageLocality}]
    filter:
      disabled: [{name: NodeName}]
    preFilter:
      disabled: [{name: NodeVolumeLimits}]
  pluginConfig:
  - name: NodeResourcesFit
    args:
      kind: NodeResourcesFitArgs
      ignoredResourceGroups: [example.test]
      scoringStrategy:
        type: RequestedToCapacityRatio
        resources: [{name: cpu, weight: 3}, {name: memory, weight: 1}]
        requestedToCapacityRatio:
          shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]
  - name: NodeResourcesBalancedAllocation
    args:
      resources: [{name: cpu}, {name: memory}, {name: nvidia.com/gpu}]
  - name: PodTopologySpread
    args:
      defaultingType: List
      defaultConstraints:
      - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}
  - name: InterPodAffinity
    args: {hardPodAffinityWeight: 2, ignorePreferredTermsOfExistingPods: true}
  - name: NodeAffinity
    args:
      addedAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [general, batch]}]}]
        preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, preference: {matchExpressions: [{key: rank, operator: Lt, values: ["5"]}]}}
  - name: DefaultPreemption
    args: {minCandidateNodesPercentage: 20, minCandidateNodesAbsolute: 1}
  - {name: VolumeBinding, args: {bindTimeoutSeconds: 60}}
  - {name: DynamicResources, args: {filterTimeout: 1m30s}}
  - name: Coscheduling
    args: {permitWaitingTimeSeconds: 10, podGroupBackoffSeconds: 1, topologyKey: pool}
  - name: LoadAware
    args:
      usageThresholds: {cpu: 80}
      resourceWeights: {cpu: 1, memory: 1}
      estimatedScalingFactors: {cpu: 85}
      nodeMetricExpirationSeconds: 180
