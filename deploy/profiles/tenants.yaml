# ElasticQuotas, and a queue that is fair to namespaces. See docs/tenants.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      multiPoint:
        enabled:
          - name: CapacityScheduling
          - name: FairShareSort
        disabled:
          - name: PrioritySort
