"""The demo: the generated cluster of an online shop with a machine-learning team."""

from scheduler_core.cluster.demo.cluster import DemoCluster
from scheduler_core.cluster.demo.nodes import SERVER_VERSION
from scheduler_core.cluster.demo.routine import Routine
from scheduler_core.cluster.demo.story import AGE, story

__all__ = ["AGE", "SERVER_VERSION", "DemoCluster", "Routine", "story"]
