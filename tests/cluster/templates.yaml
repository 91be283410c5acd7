# Pod templates as people write them, each with defaults left out or with zeros and nulls put in.
plain:
  spec: {containers: [{name: c, image: app}]}
images:
  spec:
    initContainers:
      - {name: a, image: "registry.test:5000/app"}
      - {name: b, image: "registry.test:5000/team/app:1.2", restartPolicy: Always}
    containers:
      - {name: c, image: "app:latest"}
      - {name: d, image: "app@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
      - {name: e, image: "app:latest@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
      - {name: f, image: "app:1", imagePullPolicy: Always}
      - {name: g, image: app, imagePullPolicy: ""}
probes:
  spec:
    containers:
      - name: c
        image: app:1
        ports:
          - {containerPort: 80, name: http}
          - {containerPort: 53, protocol: UDP, hostPort: 0, hostIP: ""}
        livenessProbe: {httpGet: {port: http, httpHeaders: [{name: K, value: ""}]}, periodSeconds: 0}
        readinessProbe: {grpc: {port: 81}, initialDelaySeconds: 0, failureThreshold: 5}
        startupProbe: {tcpSocket: {port: 80, host: ""}, timeoutSeconds: 1}
        lifecycle: {postStart: {httpGet: {port: 80}}, preStop: {sleep: {seconds: 5}}}
      - {name: d, image: app:1, livenessProbe: {exec: {command: [sh, -c, ""]}}, lifecycle: {}}
env:
  metadata: {annotations: {note: "<ü> & \u2028 \"x\"\n", empty: ""}, creationTimestamp: null, name: ""}
  spec:
    serviceAccountName: web
    containers:
      - name: c
        image: app:1
        args: ["", "a<b"]
        envFrom: [{configMapRef: {name: m}, prefix: ""}, {secretRef: {name: s, optional: false}}]
        env:
          - {name: A, value: ""}
          - {name: B, value: null}
          - {name: C, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: D, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
          - {name: E, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1024Ki}}}
          - {name: F, valueFrom: {secretKeyRef: {name: s, key: k}}}
quantities:
  spec:
    serviceAccount: old-name
    resources: {limits: {cpu: 8.0}}
    containers:
      - {name: a, image: app, resources: {requests: {cpu: 0.5, memory: 0.5Gi}, limits: {cpu: 1000m}}}
      - {name: b, image: app, resources: {limits: {cpu: 0.0001, memory: 1.1Gi, example.com/gpu: 1}}}
      - {name: c, image: app, resources: {requests: {memory: 1e9, ephemeral-storage: 1.5Ki}, limits: {}}}
      - {name: d, image: app, resources: {requests: {cpu: 0, memory: 0Mi}, limits: null}}
empties:
  metadata: {annotations: {}}
  spec:
    affinity: {}
    nodeSelector: {}
    tolerations: []
    volumes: null
    imagePullSecrets: []
    securityContext: {}
    priorityClassName: ""
    schedulerName: ""
    hostNetwork: false
    hostPID: false
    automountServiceAccountToken: false
    enableServiceLinks: false
    terminationGracePeriodSeconds: 0
    dnsConfig: {options: [{name: ndots, value: "2"}, {name: edns0, value: ""}, {name: rotate}]}
    containers:
      - name: c
        image: app
        env: []
        resources: null
        tty: false
        workingDir: ""
        securityContext: {runAsUser: 0, privileged: false, capabilities: {add: [], drop: null}}
host-network:
  spec:
    hostNetwork: true
    dnsPolicy: ClusterFirstWithHostNet
    containers: [{name: c, image: app, ports: [{containerPort: 80}, {containerPort: 81, hostPort: 81}]}]
placement:
  spec:
    nodeSelector: {role: ""}
    tolerations: [{operator: Exists, key: ""}, {key: k, value: v, effect: NoExecute, tolerationSeconds: 0}]
    topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: zone
        whenUnsatisfiable: DoNotSchedule
        labelSelector: {matchLabels: {}}
        matchLabelKeys: [pod-template-hash]
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, preference: {matchExpressions: [{key: k, operator: Exists, values: []}]}}
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: zone, labelSelector: {matchLabels: {app: web}}, namespaceSelector: {}}
    containers: [{name: c, image: app}]
volumes:
  spec:
    containers:
      - {name: c, image: app, volumeMounts: [{name: a, mountPath: /a, readOnly: false, subPath: ""}]}
    volumes:
      - {name: a}
      - {name: b, emptyDir: {medium: "", sizeLimit: 1024Mi}}
      - {name: c, configMap: {name: m, items: [{key: k, path: p, mode: 0}]}}
      - {name: d, secret: {secretName: s, defaultMode: 0400}}
      - {name: e, hostPath: {path: /tmp}}
      - {name: f, persistentVolumeClaim: {claimName: data, readOnly: false}}
      - {name: g, downwardAPI: {items: [{path: p, fieldRef: {fieldPath: metadata.labels}}]}}
      - name: h
        projected:
          sources:
            - serviceAccountToken: {path: token}
            - secret: {name: s}
            - downwardAPI: {items: [{path: p, resourceFieldRef: {containerName: c, resource: limits.cpu}}]}
      - name: i
        ephemeral:
          volumeClaimTemplate:
            spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1024Mi}}}
      - {name: j, csi: {driver: csi.test, readOnly: false, fsType: "", volumeAttributes: {}}}
      - {name: k, nfs: {server: nfs.test, path: /, readOnly: false}}
      - {name: l, iscsi: {targetPortal: "iscsi.test:3260", iqn: "iqn.2001-04.test.example:disk"}}
      - {name: m, rbd: {monitors: [ceph.test], image: disk}}
      - {name: o, azureDisk: {diskName: d, diskURI: "https://azure.test/d.vhd"}}
      - {name: p, awsElasticBlockStore: {volumeID: v, partition: 0, readOnly: false}}
      - {name: q, gcePersistentDisk: {pdName: d, readOnly: true}}
      - {name: r, scaleIO: {gateway: g, system: s, volumeName: v, secretRef: {name: s}}}
