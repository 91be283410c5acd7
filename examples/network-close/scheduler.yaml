apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      multiPoint:
        enabled:
          - name: NetworkClose
            weight: 2
    pluginConfig:
      - name: NetworkClose
        args:
          topologyKeys: [kubernetes.io/hostname, topology.kubernetes.io/zone]
