apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
nodeSelector: pool in (general, batch), !retired
maxNoOfPodsToEvictPerNode: 5
maxNoOfPodsToEvictPerNamespace: 5
maxNoOfPodsToEvictTotal: 10
gracePeriodSeconds: 30
profiles:
- name: moves
  pluginConfig:
  - name: DefaultEvictor
    args:
      nodeFit: true
      minReplicas: 1
      minPodAge: 1h30m
      priorityThreshold: {value: 1000}
      labelSelector: {matchExpressions: [{key: app, operator: NotIn, values: [db]}]}
      namespaceLabelSelector: {matchLabels: {team: a}}
      podProtections:
        defaultDisabled: [PodsWithLocalStorage]
        extraEnabled: [PodsWithPVC]
        config: {PodsWithPVC: {protectedStorageClasses: [{name: fast}]}}
  - name: LowNodeUtilization
    args:
      thresholds: {cpu: 20, memory: 20.5}
      targetThresholds: {cpu: 50, memory: 50}
      useDeviationThresholds: false
      numberOfNodes: 0
      evictionLimits: {node: 2}
      evictableNamespaces: {exclude: [kube-system]}
  - {name: RemoveDuplicates, args: {excludeOwnerKinds: [Job]}}
  - name: RemovePodsViolatingTopologySpreadConstraint
    args: {constraints: [DoNotSchedule, ScheduleAnyway], topologyBalanceNodeFit: true}
  - {name: RemovePodsViolatingNodeTaints, args: {includePreferNoSchedule: true, excludedTaints: [a=b]}}
  - name: RemovePodsViolatingNodeAffinity
    args: {nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution]}
  plugins:
    deschedule:
      enabled:
      - RemovePodsViolatingNodeTaints
      - RemovePodsViolatingNodeAffinity
      - RemovePodsViolatingInterPodAntiAffinity
    balance:
      enabled: [RemovePodsViolatingTopologySpreadConstraint, RemoveDuplicates, LowNodeUtilization]
- name: removals
  pluginConfig:
  - name: PodLifeTime
    args:
      maxPodLifeTimeSeconds: 86400
      states: [CrashLoopBackOff]
      namespaces: {include: [shop]}
      conditions: [{type: Ready, status: "True", minTimeSinceLastTransitionSeconds: 60}]
  - {name: RemoveFailedPods, args: {minPodLifetimeSeconds: 60, exitCodes: [1], reasons: [Evicted]}}
  - {name: RemovePodsHavingTooManyRestarts, args: {podRestartThreshold: 10}}
  - {name: HighNodeUtilization, args: {thresholds: {cpu: 60}}}
  - name: LowNodeUtilization
    args:
      thresholds: {cpu: 10}
      targetThresholds: {cpu: 30}
      metricsUtilization: {source: KubernetesMetrics}
  plugins:
    deschedule:
      enabled: [PodLifeTime, RemoveFailedPods, RemovePodsHavingTooManyRestarts]
    balance:
      enabled: [HighNodeUtilization, LowNodeUtilization]
