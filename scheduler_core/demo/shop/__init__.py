"""The demo: the generated cluster of an online shop with a machine-learning team."""

from scheduler_core.demo.shop.cluster import DemoCluster
from scheduler_core.demo.shop.nodes import SERVER_VERSION
from scheduler_core.demo.shop.routine import Routine
from scheduler_core.demo.shop.story import AGE, story

__all__ = ["AGE", "SERVER_VERSION", "DemoCluster", "Routine", "story"]
