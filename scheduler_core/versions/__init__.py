"""Our version, and the kube-scheduler whose answers we give."""

__version__ = "0.1.0"

MIRRORED_KUBERNETES = "1.34.3"
