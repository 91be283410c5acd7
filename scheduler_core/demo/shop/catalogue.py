"""The demo's workloads."""

from functools import partial

from scheduler_core.demo.shop.apps import App, preferring_near, preferring_pool
from scheduler_core.demo.shop.nodes import GPU
from scheduler_core.model.node import HOSTNAME, ZONE
from scheduler_core.model.workloads import DaemonSet, Job, StatefulSet

_EVERYWHERE = {"tolerations": [{"operator": "Exists"}]}
_GPU_NODES = _EVERYWHERE | {"nodeSelector": {f"{GPU}.present": "true"}}

_daemon = partial(App, kind=DaemonSet, priority="system-node-critical", spec=_EVERYWHERE)
_system = partial(App, priority="system-cluster-critical")
_service = partial(App, sidecar=True)
_critical = partial(
    _service, pool="general", priority="business-critical", spread_over=ZONE, max_unavailable=1
)
_database = partial(App, kind=StatefulSet, one_per=ZONE, max_unavailable=1)
_worker = partial(App, priority="best-effort", spec=preferring_pool("spot"))
_job = partial(App, kind=Job, priority="best-effort", pool="spot")
_training = partial(App, kind=Job, pool="gpu-train")

DAEMONS = (
    _daemon("kube-system/kube-proxy", 1, "100m", "128Mi", "v1.34.3"),
    _daemon("kube-system/disk-csi-node", 1, "30m", "120Mi", "v1.48.0"),
    _daemon("kube-system/gpu-device-plugin", 1, "50m", "64Mi", "v0.17.4", spec=_GPU_NODES),
)

INGRESS = App(
    "ingress/gateway", 3, "1", "2Gi", "1.13.3", pool="edge", host_port=443, max_unavailable=1
)
PLATFORM = (
    _system("kube-system/coredns", 3, "200m", "170Mi", "v1.12.1", one_per=HOSTNAME),
    _system("kube-system/metrics-server", 2, "100m", "200Mi", "v0.8.0"),
    _system("kube-system/disk-csi-controller", 2, "60m", "240Mi", "v1.48.0"),
    App("ingress/cert-manager", 1, "50m", "128Mi", "v1.18.2"),
    App("ingress/external-dns", 1, "50m", "96Mi", "v0.19.0"),
    INGRESS,
)

MONITORING = (
    _daemon("monitoring/node-exporter", 1, "50m", "64Mi", "v1.9.1", host_port=9100),
    _daemon("monitoring/fluent-bit", 1, "100m", "192Mi", "4.0.9"),
    _database("monitoring/prometheus", 2, "1500m", "14Gi", "v3.5.0", disk="500Gi"),
    App("monitoring/grafana", 1, "250m", "512Mi", "12.1.1"),
    App("monitoring/kube-state-metrics", 1, "100m", "256Mi", "v2.17.0"),
)

REDIS = _database("shop/redis", 3, "500m", "6Gi", "7.4.5")
DATABASES = (
    _database("data/elasticsearch", 3, "4", "36Gi", "8.19.3", pool="data", disk="1Ti"),
    _database("data/postgres", 3, "2", "16Gi", "17.6", pool="data", disk="400Gi"),
    _database("data/kafka", 3, "1500m", "8Gi", "4.0.0", disk="750Gi"),
    REDIS,
)

STOREFRONT = _critical("shop/storefront", 9, "750m", "1536Mi", "5.41.0")
CHECKOUT = _critical("shop/checkout", 6, "1", "2Gi", "3.18.2")
CATALOG = _service("shop/catalog", 6, "500m", "2Gi", "2.27.0", max_unavailable=2)
SEARCH = _service("shop/search", 4, "1", "3Gi", "1.52.1", surge_only=True)
REVIEWS = _service("shop/reviews", 3, "250m", "512Mi", "1.9.4")
PROMOTIONS = _service("shop/promotions", 2, "500m", "1Gi", "0.31.0")
CART = _service(
    "shop/cart",
    5,
    "400m",
    "768Mi",
    "2.6.3",
    autoscaled=(4, 10),
    spec=preferring_near(REDIS, HOSTNAME),
)
ACCOUNTS = _service("shop/accounts", 3, "300m", "1Gi", "4.2.0")
# Each has a pod in every zone, and 25% of 3 replicas rounds down to a maxUnavailable of 0. So the
# first pod of any rollout finds no node.
_zonal = partial(App, one_per=ZONE, priority="business-critical")
SESSIONS = _zonal("shop/sessions", 3, "100m", "256Mi", "1.8.0")
TRACKING = _zonal("fulfilment/tracking", 3, "100m", "256Mi", "2.2.1")
SHOP = (STOREFRONT, CHECKOUT, CATALOG, SEARCH, CART, ACCOUNTS, SESSIONS)
INVENTORY = _service("fulfilment/inventory", 3, "400m", "1Gi", "3.5.2")
BACK_OFFICE = (
    _critical("payments/payments-api", 3, "500m", "1Gi", "7.3.1"),
    _service("payments/fraud-check", 3, "1", "4Gi", "2.11.0", max_unavailable=1),
    _service("payments/ledger", 2, "500m", "2Gi", "1.24.6", max_unavailable=0),
    _service("fulfilment/orders", 4, "500m", "1536Mi", "6.8.0", max_unavailable=1),
    INVENTORY,
    _service("fulfilment/shipping", 2, "250m", "768Mi", "2.0.7"),
    TRACKING,
)
ORDER_EVENTS = _worker("fulfilment/order-events", 8, "1", "2Gi", "6.8.0")
MAILER = _worker("shop/mailer", 4, "250m", "512Mi", "2.3.1")
WORKERS = (
    ORDER_EVENTS,
    _worker("shop/image-resizer", 6, "2", "3Gi", "1.14.0"),
    MAILER,
    _worker("data/clickstream", 5, "1500m", "5Gi", "0.19.2"),
)

RECOMMENDER = App(
    "ml/recommender", 3, "8", "32Gi", "2.4.0", gpus=1, pool="gpu-serve", spread_over=ZONE
)
MODELS = (
    RECOMMENDER,
    App("ml/visual-search", 2, "6", "24Gi", "1.3.2", gpus=1, pool="gpu-serve"),
    App("ml/feature-store", 3, "1", "4Gi", "0.53.0"),
    App("ml/notebooks", 1, "2", "12Gi", "4.4.7", kind=StatefulSet, disk="100Gi"),
)

RANKER = _training("ml/ranker-train", 2, "40", "440Gi", "0.22.0", gpus=4, one_per=HOSTNAME)
SWEEP = _training(
    "ml/ranker-sweep",
    6,
    "10",
    "96Gi",
    "0.22.0",
    gpus=1,
    priority="best-effort",
    spread_over=HOSTNAME,
)
FORECAST = _training("ml/demand-forecast", 1, "16", "180Gi", "1.7.0", gpus=2)
FINETUNE = _training("ml/llm-finetune", 2, "32", "400Gi", "0.4.1", gpus=4, priority="best-effort")

SALES_REPORT = _job("data/sales-report", 3, "2", "6Gi", "1.6.0")
REINDEX = _job("data/search-reindex", 4, "3", "4Gi", "1.52.1")
CLICKHOUSE = App("data/clickhouse", 1, "4", "40Gi", "25.8.2", StatefulSet, pool="data", disk="2Ti")
INVOICES = App("payments/invoices", 1, "250m", "512Mi", "1.0.0")
THUMBNAILS = _job("shop/thumbnail-backfill", 2, "2", "2Gi", "1.14.0", spec={"tolerations": []})
EMBEDDINGS = _job(
    "ml/embedding-refresh",
    1,
    "4",
    "8Gi",
    "0.9.0",
    spec={"schedulingGates": [{"name": "example.com/budget-approval"}]},
)
SPARK = _job("data/spark-sessions", 2, "2", "8Gi", "4.0.1", spec={"schedulerName": "volcano"})
SETTLEMENT = App("payments/settlement", 2, "2", "4Gi", "1.0.3")

# Two teams share a pool of GPUs, under a profile that knows gangs and quotas.
_shared = partial(App, kind=Job, pool="gpu-shared", spec={"schedulerName": "batch-scheduler"})
RENDERING = _shared("vision/product-renders", 10, "16", "96Gi", "2.8.0", gpus=2)
PRETRAINING = _shared("research/pretrain", 4, "24", "256Gi", "0.12.0", gpus=2, gang=True)
DISTILLATION = _shared("research/distill", 6, "24", "256Gi", "0.12.0", gpus=2, gang=True)
PRICING = App("shop/pricing", 3, "250m", "512Mi", "1.4.0", spec={"schedulerName": "load-aware"})

# This team tries kscheduler out, so its pods wait until live mode is on.
_labs = partial(App, spec={"schedulerName": "kscheduler"})
TRY_ON = _labs("labs/virtual-try-on", 3, "300m", "768Mi", "0.7.0")
VECTORS = _labs("labs/vector-index", 1, "500m", "2Gi", "1.15.4", kind=StatefulSet, disk="50Gi")
EXPERIMENT = _labs("labs/experiment-report", 2, "250m", "512Mi", "0.3.1", kind=Job)

# These run on Karpenter's nodes. The pool's limit has room for 8 transcoders.
ENCODER = App("shop/live-encoder", 2, "3", "4Gi", "1.6.2", pool="burst", max_unavailable=1)
TRANSCODER = App("shop/video-transcoder", 3, "3", "4Gi", "1.6.2", pool="burst")

SITEMAP = App("shop/sitemap", 2, "250m", "512Mi", "1.2.0", kind=Job)
EXPORT = _job("data/orders-export", 3, "500m", "1Gi", "2.1.0")
# TUNING takes the GPUs that the timeline leaves free. EVALUATION can preempt nothing else.
TUNING = _training("ml/tuning", 3, "4", "24Gi", "0.22.0", gpus=1, priority="scavenger")
EVALUATION = _training("ml/evaluation", 1, "4", "24Gi", "0.22.0", gpus=1, priority="best-effort")
