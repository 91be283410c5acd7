"""Nodes that are going away, unwell or not ready yet, whichever vendor's taint says so."""

import re

from scheduler_core.model.node import Node, Taint

_PREFIXES = (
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
_STATE = re.compile(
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
    telling = " ".join([*prefix.split(".")[:-2], name])
    return key.startswith(_PREFIXES) or bool(_STATE.search(_words(telling)))


def is_transient(taint: Taint) -> bool:
    """Whether it tells of one node's condition or fate, and not of what its pool is for."""
    return is_transient_key(taint.key) or bool(_STATE.fullmatch(_words(taint.value)))


def spares_new_nodes(taint: Taint) -> bool:
    """Stricter than `is_transient`: an operator's own "maintenance" may be on the whole pool."""
    vendors = "/" in taint.key or taint.key.endswith("ClusterAutoscaler")
    return vendors and is_transient_key(taint.key)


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


def _words(text: str) -> str:
    return _BETWEEN_WORDS.sub(" ", text).lower()
