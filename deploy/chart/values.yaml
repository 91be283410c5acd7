# With these values kscheduler only reads the cluster, in one pod with one volume.

image:
  # No image is published. Build the Dockerfile, and push it to your registry.
  repository: kscheduler
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# What the dashboard calls this cluster.
clusterName: this cluster
# The KubeSchedulerConfiguration of the cluster's own scheduler, if it is not the default.
mirroredConfig: {}
# The version to mirror, such as "1.36", in quotes. Empty leaves the dashboard's setting as it is,
# and that follows the cluster's own version at first.
kubernetesVersion: ""
# The gates that the cluster's scheduler is started with, such as DRADeviceTaints: true.
featureGates: {}
# Where the Leases for binding and for evicting are.
leaseNamespace: kube-system

live:
  # Grants the rights to bind and to preempt. An admin still has to switch live mode on.
  enabled: false
  schedulerName: kscheduler
  # A KubeSchedulerConfiguration. If it has profiles, the first must have the name above.
  config: {}

eviction:
  # Grants the right to evict. An admin still has to apply each plan, or schedule them.
  enabled: false

webhook:
  # Gives new pods to kscheduler in namespaces labelled kscheduler/route=enabled. Needs live.enabled.
  enabled: false
  replicas: 2
  port: 9443
  # Without a Secret of type kubernetes.io/tls, the chart makes a certificate for ten years.
  existingSecret: ""
  # With existingSecret: its authority as PEM, or annotations that have it injected.
  caBundle: ""
  annotations: {}
  resources:
    requests: {cpu: 50m, memory: 160Mi}
    limits: {memory: 256Mi}

# One pod that does everything. 5,000 nodes need about 10Gi.
embedded:
  storage: 10Gi
  storageClassName: ""
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 4Gi}

# One Deployment a role, instead, on your PostgreSQL and Redis.
roles:
  # A Secret with the keys database-url, redis-url and secret-key. Naming one chooses this shape.
  existingSecret: ""
  web:
    replicas: 2
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 4Gi}
  engine:
    replicas: 2
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      limits: {memory: 3Gi}
  # Each does two long runs at once, and has a third process for one-click runs.
  worker:
    replicas: 1
    resources:
      requests: {cpu: 250m, memory: 768Mi}
      limits: {memory: 6Gi}
  beat:
    resources:
      requests: {cpu: 20m, memory: 256Mi}
      limits: {memory: 512Mi}

oidc:
  issuer: ""
  clientId: ""
  # A Secret with the key client-secret.
  existingSecret: ""
  scopes: [profile, email]
  groupsClaim: groups
  viewerGroups: []
  operatorGroups: []
  adminGroups: []

ingress:
  enabled: false
  className: ""
  host: ""
  # Such as /kscheduler.
  pathPrefix: ""
  # The dashboard is served over HTTPS only. Leave this empty if the controller has a certificate.
  tlsSecret: ""
  annotations: {}

# Further settings, such as KSCHEDULER_RETENTION_HOURS: "72".
env: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
# Set it to null where the platform assigns users, as OpenShift does.
user: 10001
