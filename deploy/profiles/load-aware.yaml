# Keeps pods off nodes that are measured to be hot. It needs metrics-server; see docs/usage.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      multiPoint:
        enabled:
          # Enough to outweigh the two default scores that go by requests.
          - name: LoadAware
            weight: 3
    pluginConfig:
      # These are the defaults.
      - name: LoadAware
        args:
          usageThresholds: {cpu: 65, memory: 95}
          resourceWeights: {cpu: 1, memory: 1}
          estimatedScalingFactors: {cpu: 85, memory: 70}
          nodeMetricExpirationSeconds: 180
