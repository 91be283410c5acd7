# For a GPU cluster that several teams train on: gangs, quotas and a fair queue. Pods are packed,
# which keeps whole nodes free for those that need several GPUs.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      multiPoint:
        enabled:
          - name: Coscheduling
          - name: CapacityScheduling
          - name: FairShareSort
        disabled:
          - name: PrioritySort
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources:
              - {name: nvidia.com/gpu, weight: 10}
              - {name: cpu, weight: 1}
              - {name: memory, weight: 1}
