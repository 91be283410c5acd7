"""The demo's last twelve days: what operators did. The scheduler decides where pods go."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from scheduler_core.demo.shop import catalogue as apps
from scheduler_core.demo.shop.cluster import DemoCluster
from scheduler_core.demo.shop.nodes import POOL, REGION_NAME

CLUSTER_AGE = timedelta(hours=291)

_ZONE_B = f"{REGION_NAME}b"
_ZONE_C = f"{REGION_NAME}c"


def play_timeline(cluster: DemoCluster) -> Iterator[timedelta]:
    """Yields how long before the present the next thing happens, and does it when resumed."""
    # A node that is cordoned most of the time ends up nearly empty, and the others fuller.
    forgotten = cluster.node("general", _ZONE_B)
    cluster.cordon(forgotten)
    cluster.limit_cpus("payments", 8)
    cluster.karpenter.adopt_nodes()
    yield from _setting_up(cluster)
    yield from _ordinary_days(cluster)
    yield from _sharing_gpus(cluster)
    yield from _gpu_preemption(cluster)
    yield from _before_the_sale(cluster)
    yield timedelta(minutes=55)
    cluster.uncordon(forgotten)
    yield from _mistakes(cluster)


def _setting_up(cluster: DemoCluster) -> Iterator[timedelta]:
    for hours, wave in (
        (290, apps.DAEMONS),
        (289, (*apps.PLATFORM, apps.ENCODER)),
        (286, apps.MONITORING),
        (267, apps.DATABASES),
        (244, apps.SHOP),
        (219, apps.BACK_OFFICE),
        (171, apps.WORKERS),
        (146, apps.MODELS),
    ):
        yield timedelta(hours=hours)
        cluster.deploy(*wave)


def _ordinary_days(cluster: DemoCluster) -> Iterator[timedelta]:
    yield timedelta(hours=101)
    cluster.deploy(apps.REVIEWS, apps.PROMOTIONS)
    yield timedelta(hours=74)
    cluster.start_rollout(replace(apps.CATALOG, version="2.28.0"))
    yield timedelta(hours=27)
    cluster.start_rollout(replace(apps.CHECKOUT, version="3.19.0"))
    yield timedelta(hours=22)
    cluster.deploy(apps.RANKER, apps.SALES_REPORT)
    yield timedelta(hours=21)
    cluster.complete(apps.SALES_REPORT, 3)


def _sharing_gpus(cluster: DemoCluster) -> Iterator[timedelta]:
    yield timedelta(hours=16)
    cluster.share_gpus("research", guaranteed=20, most=24)
    cluster.share_gpus("vision", guaranteed=8, most=20)
    cluster.deploy(apps.RENDERING)
    # Research takes a part of its guarantee back.
    yield timedelta(hours=13)
    cluster.deploy(apps.PRETRAINING)
    # The rest of it is too little for this gang, which therefore preempts nothing.
    yield timedelta(hours=10)
    cluster.deploy(apps.DISTILLATION)


def _gpu_preemption(cluster: DemoCluster) -> Iterator[timedelta]:
    yield timedelta(hours=9)
    cluster.deploy(apps.SWEEP)
    # No node has two GPUs free, so the forecast preempts a pod of the sweep.
    yield timedelta(hours=5, minutes=12)
    cluster.deploy(apps.FORECAST)
    # Three GPUs come free, and each pod of the fine-tuning needs four.
    yield timedelta(hours=3, minutes=40)
    cluster.complete(apps.SWEEP, 3)
    cluster.deploy(apps.FINETUNE, apps.REINDEX)


def _before_the_sale(cluster: DemoCluster) -> Iterator[timedelta]:
    yield timedelta(hours=2, minutes=25)
    cluster.cordon(cluster.node("gpu-serve", _ZONE_C))
    cluster.restore_disk(apps.CLICKHOUSE, _ZONE_C)
    cluster.deploy(apps.CLICKHOUSE, apps.EMBEDDINGS)
    yield timedelta(hours=1, minutes=8)
    cluster.scale(apps.STOREFRONT, 15)
    cluster.scale(apps.CHECKOUT, 9)
    # Each of these is one more than its rules allow.
    cluster.scale(apps.RECOMMENDER, 6)
    cluster.scale(apps.REDIS, 4)
    cluster.scale(apps.INGRESS, 4)


def _mistakes(cluster: DemoCluster) -> Iterator[timedelta]:
    yield timedelta(minutes=47)
    cluster.deploy(apps.SPARK, apps.THUMBNAILS)
    yield timedelta(minutes=33)
    cluster.start_rollout(replace(apps.PROMOTIONS, version="0.32.0", cpu="500"))
    cluster.kubelets.missing_secrets[apps.INVOICES.image] = "invoice-signing-key"
    cluster.deploy(apps.INVOICES)
    yield timedelta(minutes=26)
    cluster.start_rollout(replace(apps.TRACKING, version="2.3.0"))
    yield timedelta(minutes=21)
    # The namespace has too little of its quota left for even one of these pods.
    cluster.deploy(apps.SETTLEMENT)
    yield timedelta(minutes=14)
    cluster.start_rollout(replace(apps.SEARCH, spec={"nodeSelector": {POOL: "genral"}}))
    yield timedelta(minutes=8)
    unpublished = replace(apps.REVIEWS, version="1.10.0")
    cluster.kubelets.missing_images.add(unpublished.image)
    cluster.start_rollout(unpublished)
    yield timedelta(minutes=3)
    cluster.deploy(apps.TRY_ON, apps.VECTORS)
    # No more pods come, but the scheduler tries the pending ones again.
    yield timedelta(minutes=1)
    cluster.karpenter.poll()
