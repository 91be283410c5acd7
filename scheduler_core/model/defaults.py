"""What an API server does to an object that it is given."""

from scheduler_core.model.meta import KubeObject


def apply_defaults(objects: list[KubeObject]) -> list[KubeObject]:
    """The objects as an API server holding all of them would return them."""
    return objects
