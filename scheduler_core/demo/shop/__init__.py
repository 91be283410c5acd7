"""The demo: the generated cluster of an online shop with a machine-learning team."""

from scheduler_core.demo.shop.activity import BackgroundActivity
from scheduler_core.demo.shop.cluster import DemoCluster
from scheduler_core.demo.shop.nodes import SERVER_VERSION
from scheduler_core.demo.shop.timeline import CLUSTER_AGE, play_timeline

__all__ = ["CLUSTER_AGE", "SERVER_VERSION", "BackgroundActivity", "DemoCluster", "play_timeline"]
