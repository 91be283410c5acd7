"""Which Kubernetes version a set of objects is judged under, and how that is found."""

from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from scheduler_core.model.errors import InputError
from scheduler_core.model.gated_fields import gates_used_by_any
from scheduler_core.model.meta import KubeObject, ObjectMeta
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.versions.gates import Gate, gates_text, parse_gates
from scheduler_core.versions.kubernetes import KubernetesVersion, Source
from scheduler_core.versions.releases import nearest_release, parse_release, release_text

_SCHEDULER = "kube-scheduler"
_MAX_VERSION_LENGTH = 80


class ControlPlane(KubeObject, frozen=True):
    """What is known of a cluster's version besides its objects, and what a user chose instead.

    A cluster has at most one. It is an object so that an upgrade is a change like any other: it
    has a revision, and the journal, the observer and a simulation all hear of it.
    """

    api_version = "kscheduler/v1"
    plural = "controlplanes"
    add_on = True

    metadata: ObjectMeta = ObjectMeta("cluster")
    server_version: str = ""
    kubernetes_version: str = ""
    feature_gates: str = ""
    fields_lost: bool = False

    def __post_init__(self) -> None:
        if self.kubernetes_version and not parse_release(self.kubernetes_version):
            shown = self.kubernetes_version[:_MAX_VERSION_LENGTH]
            raise ValueError(f"expected a Kubernetes version such as 1.36 or 1.36.3, not {shown!r}")
        parse_gates(self.feature_gates)

    def under(self, later: "ControlPlane") -> "ControlPlane":
        """With what `later` says in place of its own. Gates are replaced one by one."""
        gates = parse_gates(self.feature_gates) | parse_gates(later.feature_gates)
        return ControlPlane(
            server_version=later.server_version or self.server_version,
            kubernetes_version=later.kubernetes_version or self.kubernetes_version,
            feature_gates=gates_text(gates.items()),
            fields_lost=self.fields_lost or later.fields_lost,
        )


UNKNOWN = ControlPlane()
"""Nothing is known or chosen, so the objects must show the version."""


def choose(kubernetes_version: str | None = "", feature_gates: str | None = "") -> ControlPlane:
    """A user's choice, of which either part may be empty. Raises InputError."""
    try:
        return ControlPlane(
            kubernetes_version=(kubernetes_version or "").strip(), feature_gates=feature_gates or ""
        )
    except ValueError as error:
        raise InputError(str(error)) from None


def control_plane_of(objects: Iterable[KubeObject]) -> ControlPlane:
    return next((obj for obj in objects if isinstance(obj, ControlPlane)), UNKNOWN)


def with_choice(objects: Collection[KubeObject], choice: ControlPlane) -> list[KubeObject]:
    """The objects, with a user's choice put into their ControlPlane."""
    return with_control_plane(objects, control_plane_of(objects).under(choice))


def with_control_plane(objects: Iterable[KubeObject], plane: ControlPlane) -> list[KubeObject]:
    others = [obj for obj in objects if not isinstance(obj, ControlPlane)]
    return others if plane == UNKNOWN else [*others, plane]


def version_of(objects: Collection[KubeObject]) -> KubernetesVersion:
    """The chosen version, else the server's, the scheduler's, the newest kubelet's, the default."""
    plane, kubelets, images = UNKNOWN, set(), set[str]()
    for obj in objects:
        if isinstance(obj, Pod):
            if obj.metadata.namespace == "kube-system":
                images.update(_scheduler_tags(obj))
        elif isinstance(obj, Node):
            kubelets.add(obj.status.node_info.kubelet_version)
        elif isinstance(obj, ControlPlane):
            plane = obj
    shown: dict[Source, str] = {
        "server": _newest([plane.server_version]),
        "scheduler": _newest(images),
        "kubelet": _newest(kubelets),
    }
    source: Source = next((each for each, text in shown.items() if text), "default")
    cluster = shown.get(source, "")
    given = _newest([plane.kubernetes_version]) or cluster
    version = KubernetesVersion(
        release_text(nearest_release(given)),
        "chosen" if plane.kubernetes_version else source,
        given,
        cluster,
        tuple(sorted((str(gate), on) for gate, on in parse_gates(plane.feature_gates).items())),
        fields_lost=plane.fields_lost,
    )
    return with_gates_in_use(version, gates_used_by_any(objects, version))


def with_gates_in_use(version: KubernetesVersion, used: Iterable[Gate]) -> KubernetesVersion:
    """An API server drops the fields of a gate that is off, so one whose fields it serves is on.

    A gate that the cluster's own version has anyway stays off under an older one that was chosen.
    """
    own = nearest_release(version.cluster or version.given)
    set_by_hand = dict(version.feature_gates)
    new = {str(gate) for gate in used if not (gate in set_by_hand or gate.is_default(own))}
    if not new:
        return version
    return replace(version, gates_in_use=tuple(sorted(new.union(version.gates_in_use))))


def _newest(versions: Iterable[str]) -> str:
    readable = [(release, text) for text in versions if (release := parse_release(text))]
    return max(readable)[1][:_MAX_VERSION_LENGTH] if readable else ""


def _scheduler_tags(pod: Pod) -> Iterator[str]:
    """Add-ons run kube-scheduler's image too, in other versions and under names of their own."""
    if pod.name.startswith(_SCHEDULER) and not pod.finished:
        for container in pod.spec.containers:
            if container.name == _SCHEDULER or len(pod.spec.containers) == 1:
                yield container.image.partition("@")[0].rpartition("/")[2].partition(":")[2]
