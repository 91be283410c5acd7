"""What a node's taints and labels mean: going away, unhealthy, not ready yet or control plane."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from scheduler_core.model.devices import DeviceTaint
from scheduler_core.model.meta import ObjectMeta
from scheduler_core.model.node import BETA_ZONE, HOSTNAME, ZONE, Node, NodeSpec, Taint
from scheduler_core.model.pod import Pod

CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")

_TRANSIENT_PREFIXES = (
    "atlassian.com/escalator",
    "aws-node-termination-handler/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "nidhogg.uswitch.com/",
    "node.cloudprovider.kubernetes.io/",
    "node.kubernetes.io/",
    "readiness.k8s.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
)
# No list of keys is ever complete, but vendors choose from the same few words. Those that name a
# lasting kind of node, such as "preemptible" and "interruptible", are not among them.
_TRANSIENT_WORDS = re.compile(
    r"\b(not ?(ready|initiali[sz]ed|bootstrapped|registered|configured)"
    r"|unready|uninitiali[sz]ed|initiali[sz]ing|unregistered|start ?up|bootstrapping"
    r"|terminat(e|ed|ing|ion)|shut(ting)? ?down|drain(ed|ing)?|delet(e|ed|ing|ion)|remov(al|ed|ing)"
    r"|disrupt(ed|ing|ion)|evict(ed|ing|ion)|interrupt(ed|ion)|preempt(ed|ion)|retiring|retirement"
    r"|decommission(ed|ing)?|scal(e|ing) ?down|outdated|upgrad(e|ing)|update in progress"
    r"|maintenance|reboot(ing)?|remediation|quarantined?|out of service|cordon(ed)?"
    r"|rebalance recommendation|scheduled events?|going away|provisioning|warming|pending"
    r"|unschedulable|unreachable|unavailable|unhealthy|impaired|pressure)\b"
)
_BETWEEN_WORDS = re.compile(r"[-_.]|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def is_transient_key(key: str) -> bool:
    prefix, _, name = key.rpartition("/")
    # The last two parts of a domain only name its owner.
    relevant = " ".join([*prefix.split(".")[:-2], name])
    return key.startswith(_TRANSIENT_PREFIXES) or bool(_TRANSIENT_WORDS.search(_words(relevant)))


def is_transient(taint: Taint | DeviceTaint) -> bool:
    """Whether the taint describes one node's temporary state, not its pool's purpose."""
    return is_transient_key(taint.key) or bool(_TRANSIENT_WORDS.fullmatch(_words(taint.value)))


def is_absent_on_new_nodes(taint: Taint) -> bool:
    """Stricter than `is_transient`: an operator's own "maintenance" may be on the whole pool."""
    from_vendor = "/" in taint.key or taint.key.endswith(("ClusterAutoscaler", "ImpairedVolumes"))
    return from_vendor and is_transient_key(taint.key)


def fresh_copy(model: Node, name: str, zone: str = "") -> Node:
    """A node like `model` that has just started, in its zone or in `zone`."""
    labels = dict(_moved_labels(model, name, zone)) | {HOSTNAME: name}
    taints = tuple(taint for taint in model.spec.taints if not is_absent_on_new_nodes(taint))
    status = replace(model.status, conditions=(), images=(), unmodelled=())
    return Node(ObjectMeta(name, labels=labels), NodeSpec(taints=taints), status)


def _moved_labels(model: Node, name: str, zone: str) -> Iterator[tuple[str, str]]:
    """Storage drivers repeat a node's name and zone under keys of their own."""
    for key, value in model.metadata.labels.items():
        if value == model.name and (key == HOSTNAME or key.startswith("topology.")):
            yield key, name
        elif zone and value == model.zone and ("zone" in key or key == BETA_ZONE):
            yield key, zone
        else:
            yield key, value
    if zone:
        yield ZONE, zone


def why_unfit(node: Node) -> str:
    """Why no pod should be sent there, even one that tolerates it. Follows the node's name."""
    if node.metadata.deletion_timestamp:
        return "is being deleted"
    if not node.ready:
        return "is not Ready"
    if node.spec.unschedulable:
        return "is cordoned"
    taint = next(filter(is_transient, node.spec.taints), None)
    return f"is going away or not ready ({taint.key})" if taint else ""


def is_control_plane(node: Node) -> bool:
    return any(label in node.metadata.labels for label in CONTROL_PLANE)


def toleration_seconds(pod: Pod, taints: Iterable[Taint]) -> int | None:
    """The seconds for which NoExecute taints let the pod stay. None is for ever."""
    limits = []
    for taint in taints:
        if taint.effect == "NoExecute" and (limit := _seconds_under(taint, pod)) is not None:
            limits.append(max(limit, 0))
    return min(limits) if limits else None


def _seconds_under(taint: Taint, pod: Pod) -> int | None:
    """The first toleration that matches decides."""
    for toleration in pod.spec.tolerations:
        if toleration.tolerates(taint):
            return toleration.toleration_seconds
    return 0


def _words(text: str) -> str:
    return _BETWEEN_WORDS.sub(" ", text).lower()
