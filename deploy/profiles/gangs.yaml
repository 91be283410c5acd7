# All-or-nothing scheduling for pods with a PodGroup. See docs/gangs.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      multiPoint:
        enabled:
          - name: Coscheduling
