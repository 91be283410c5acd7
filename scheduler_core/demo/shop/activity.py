"""The demo's endless scaling, rollouts and Jobs. They never fix the timeline's problems."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import count, cycle
from random import Random

from scheduler_core.demo.shop import catalogue as apps
from scheduler_core.demo.shop.apps import App
from scheduler_core.demo.shop.cluster import DemoCluster

Activity = Iterator[bool]
"""An endless generator. Each turn takes one step and yields True, or waits and yields False."""

_STEPS_AT_ONCE = 2
_TURNS_BETWEEN_PREEMPTIONS = 6
_TURNS_BETWEEN_ROLLOUTS = 3
_WAVE = (10, 100), (0, 110), (3, 55)
"""The transcoder's replicas, each with the seconds for which it keeps them."""


class BackgroundActivity:
    """Runs the activities. Each cleans up before it repeats, so the cluster never grows."""

    def __init__(self, cluster: DemoCluster, random: Random) -> None:
        self._random = random
        scaled = (apps.CART, apps.ORDER_EVENTS, apps.MAILER, apps.TRY_ON)
        self._activities = [
            *(_scaling(cluster, app, random) for app in scaled),
            *(_rolling_out(cluster, app) for app in (apps.ACCOUNTS, apps.INVENTORY)),
            *(_repeating(cluster, job) for job in (apps.SITEMAP, apps.EXPORT, apps.EXPERIMENT)),
            _preempting(cluster),
            _surging(cluster, apps.TRANSCODER),
            _launching(cluster, apps.PRICING, random),
        ]

    def step(self) -> None:
        self._random.shuffle(self._activities)
        turns = (activity for activity in self._activities if next(activity))
        for _ in range(_STEPS_AT_ONCE):
            next(turns, None)


def _scaling(cluster: DemoCluster, app: App, random: Random) -> Activity:
    """Up by a pod or two at a time, and then down at once."""
    while True:
        for extra in (random.randint(1, 2), 3, -1):
            cluster.scale(app, app.replicas + extra)
            yield True


def _launching(cluster: DemoCluster, app: App, random: Random) -> Activity:
    """For an app that is placed by measured usage, which the timeline does not have yet."""
    cluster.deploy(app)
    yield True
    yield from _scaling(cluster, app, random)


def _surging(cluster: DemoCluster, app: App) -> Activity:
    """Karpenter launches nodes for it, until its pool is at its limit, and removes them again."""
    cluster.deploy(app)
    yield True
    yield from _waiting(cluster, _WAVE[-1][1])
    for replicas, seconds in cycle(_WAVE):
        cluster.scale(app, replicas)
        yield True
        yield from _waiting(cluster, seconds)


def _waiting(cluster: DemoCluster, seconds: int) -> Activity:
    end = cluster.now + timedelta(seconds=seconds)
    while cluster.now < end:
        yield False


def _rolling_out(cluster: DemoCluster, app: App) -> Activity:
    series, _, patch = app.version.rpartition(".")
    for number in count(int(patch) + 1):
        old, app = app, replace(app, version=f"{series}.{number}")
        cluster.start_rollout(app)
        yield True
        yield from _until_running(cluster, app)
        cluster.kubelets.discard_image(old.image)
        yield from [False] * _TURNS_BETWEEN_ROLLOUTS


def _repeating(cluster: DemoCluster, job: App) -> Activity:
    while True:
        cluster.deploy(job)
        yield True
        yield from _completing(cluster, job)


def _preempting(cluster: DemoCluster) -> Activity:
    while True:
        cluster.deploy(apps.TUNING)
        yield True
        yield from _until_running(cluster, apps.TUNING)
        cluster.deploy(apps.EVALUATION)
        yield True
        yield from _completing(cluster, apps.EVALUATION)
        yield from _completing(cluster, apps.TUNING)
        yield from [False] * _TURNS_BETWEEN_PREEMPTIONS


def _completing(cluster: DemoCluster, job: App) -> Activity:
    yield from _until_running(cluster, job)
    cluster.complete(job, job.replicas)
    yield True
    cluster.delete_job(job)
    yield True


def _until_running(cluster: DemoCluster, app: App) -> Activity:
    while not cluster.is_up(app):
        yield False
