"""PodInfo: a pod with its requests, affinity terms and marks computed once."""

from weakref import WeakValueDictionary

from scheduler_core.model.pod import Pod
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.selectors import PodSelector
from scheduler_core.state.marks import marks_of, terms_of


class LabelIdentity:
    """A pod's namespace, labels and terminating flag. Replicas share one and are matched once."""

    __slots__ = ("__weakref__", "labels", "namespace", "terminating")

    def __init__(
        self, namespace: str, labels: tuple[tuple[str, str], ...], terminating: bool
    ) -> None:
        self.namespace = namespace
        self.labels = dict(labels)
        self.terminating = terminating

    def is_selected(self, selector: PodSelector) -> bool:
        return selector.selects(self.namespace, self.labels, self.terminating)


# Weak, as each pod of a Job has labels of its own, and a cluster runs millions of them.
_identities: WeakValueDictionary[object, LabelIdentity] = WeakValueDictionary()


def _shared_identity(pod: Pod) -> LabelIdentity:
    key = pod.namespace, tuple(pod.metadata.labels.items()), pod.terminating
    if (identity := _identities.get(key)) is None:
        identity = _identities[key] = LabelIdentity(*key)
    return identity


class PodInfo:
    __slots__ = (
        "identity",
        "key",
        "marks",
        "pod",
        "priority",
        "requests",
        "score_requests",
        "terms",
    )

    def __init__(self, pod: Pod) -> None:
        self.pod = pod
        self.key = pod.key
        self.priority = pod.priority
        self.identity = _shared_identity(pod)
        self.requests, self.score_requests = pod_requests(pod)
        self.terms = terms_of(pod)
        self.marks = marks_of(pod, self.terms)

    def describing(self, pod: Pod) -> "PodInfo":
        """A copy for the same pod on another node. No derived field depends on the node."""
        twin = object.__new__(PodInfo)
        for name in self.__slots__:
            setattr(twin, name, getattr(self, name))
        twin.pod = pod
        return twin
