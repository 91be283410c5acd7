"""kscheduler's version, and the version of kube-scheduler that it mirrors."""

__version__ = "0.1.0"

MIRRORED_KUBERNETES = "1.34.3"
