"""Where a pod wants to be: selectors, tolerations, affinity and spread."""

from tests.conformance.generator.draft import (
    APPS,
    HOST,
    NAMESPACES,
    PREFERRED,
    REQUIRED,
    ZONE,
    ZONES,
    Draft,
    rule,
)
from tests.support.cluster.api import Object

TOLERATIONS = [
    {"operator": "Exists"},
    {"operator": "Exists", "effect": "PreferNoSchedule"},
    {"key": "dedicated", "value": "a"},
    {"key": "dedicated", "operator": "Equal"},
    {"key": "spot", "operator": "Exists"},
    {"key": "maintenance", "value": "b", "effect": "NoSchedule"},
    {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"},
    # Tolerates no taint here, yet stops admission from adding its own toleration.
    {"key": "node.kubernetes.io/not-ready", "value": "never", "effect": "NoExecute"},
]
NAMESPACE_SELECTORS = [
    {},
    {"matchLabels": {"org": "retail"}},
    {"matchLabels": {"org": "nobody"}},
    {"matchLabels": {"kubernetes.io/metadata.name": "ml"}},
    {"matchExpressions": [rule("org", "NotIn", "retail")]},
    {"matchExpressions": [rule("org", "DoesNotExist")]},
    {"matchExpressions": [rule("org", "Exists"), rule("org", "NotIn", "research")]},
]


def add_placement(draft: Draft, spec: Object, app: str, pending: bool) -> None:
    if pending and draft.chance(0.15, "placement"):
        spec["nodeSelector"] = draft.one(
            {"disk": "ssd"}, {"disk": ""}, {"pool": "compute"}, {ZONE: "zone-a", "disk": "hdd"}
        )
    if draft.chance(0.45, "placement"):
        spec["tolerations"] = draft.some(TOLERATIONS, 3)
    sides = {
        "nodeAffinity": _node_affinity(draft) if pending else {},
        "podAffinity": _pod_affinity(draft, app, pending),
        "podAntiAffinity": _pod_affinity(draft, app, pending),
    }
    if affinity := {side: rules for side, rules in sides.items() if rules}:
        spec["affinity"] = affinity
    if pending and draft.chance(0.5, "spread"):
        slots = [
            {"topologyKey": key, "whenUnsatisfiable": when}
            for key in (HOST, ZONE, "pool", "disk")
            for when in ("DoNotSchedule", "ScheduleAnyway")
        ]
        spec["topologySpreadConstraints"] = [
            _spread(draft, app, slot) for slot in draft.some(slots, 3)
        ]


def _name_rule(draft: Draft) -> Object:
    name = draft.one(*draft.nodes[:6], "node-gone")
    return rule("metadata.name", draft.one("In", "In", "In", "NotIn"), name)


def node_term(draft: Draft) -> Object:
    """A valid term, as the scheduler's own config needs."""
    if draft.chance(0.1):
        return {"matchFields": [_name_rule(draft)]}
    rules = [
        rule(ZONE, draft.one("In", "NotIn"), *draft.some(ZONES)),
        rule("pool", draft.one("In", "NotIn"), draft.one("general", "spot")),
        rule("disk", draft.one("Exists", "DoesNotExist")),
        rule("cores", draft.one("Gt", "Lt"), draft.one("4", "8", "16")),
    ]
    return {"matchExpressions": draft.some(rules)}


def _odd_node_term(draft: Draft, rarity: float) -> Object:
    if not draft.chance(rarity):
        return node_term(draft)
    return draft.one(
        {},
        {"matchExpressions": []},
        {"matchExpressions": [rule("cores", "Gt", "many")]},
        {"matchExpressions": [rule("pool", "Lt", "5")]},
        # The API server lets these through only in a preference.
        {"matchExpressions": [rule("pool", "Exists"), rule("cores", "Lt", draft.one("-1", "a b"))]},
        {"matchExpressions": [rule("pool", "In", "spot", draft.one("x" * 64, "é" * 32))]},
    )


def _node_affinity(draft: Draft) -> Object:
    affinity: Object = {}
    count = draft.one(1, 1, 2)
    if draft.chance(0.08, "placement"):
        terms = [
            node_term(draft) | {"matchFields": [_name_rule(draft) for _ in range(draft.one(1, 2))]}
            if draft.chance(0.3)
            else {"matchFields": [_name_rule(draft) for _ in range(draft.one(1, 1, 2))]}
            for _ in range(count)
        ]
        affinity[REQUIRED] = {"nodeSelectorTerms": terms}
    elif draft.chance(0.25, "placement"):
        terms = [_odd_node_term(draft, 0.15) for _ in range(count)]
        affinity[REQUIRED] = {"nodeSelectorTerms": terms}
    if draft.chance(0.4, "placement"):
        affinity[PREFERRED] = [
            {"weight": draft.random.randint(1, 100), "preference": _odd_node_term(draft, 0.06)}
            for _ in range(draft.one(1, 2, 3))
        ]
    return affinity


def _selecting(draft: Draft, app: str, rarity: float = 0.12) -> Object:
    """The `labelSelector` field, which now and then is empty or absent."""
    if draft.chance(rarity):
        return draft.one({}, {"labelSelector": {}})
    other = {"app": draft.one(*APPS)}
    selector = draft.one(
        *[{"matchLabels": {"app": app}}] * 4,
        {"matchLabels": other},
        {"matchExpressions": [rule("app", draft.one("In", "In", "NotIn"), *draft.some(APPS))]},
        {"matchLabels": other, "matchExpressions": [rule("canary", "DoesNotExist")]},
        {"matchExpressions": [rule("canary", "Exists")]},
    )
    return {"labelSelector": selector}


def _pod_term(draft: Draft, app: str, pending: bool) -> Object:
    term = {"topologyKey": draft.one(HOST, HOST, HOST, ZONE, "pool", "disk")}
    term |= _selecting(draft, app, 0.12 if pending else 0.05)
    if draft.chance(0.2):
        term["namespaces"] = draft.some(NAMESPACES)
    if draft.chance(0.3):
        term["namespaceSelector"] = draft.one(*NAMESPACE_SELECTORS)
    if "labelSelector" in term and draft.chance(0.15):
        term[draft.one("matchLabelKeys", "mismatchLabelKeys")] = draft.some(["rev", "absent"])
    return term


def _pod_affinity(draft: Draft, app: str, pending: bool) -> Object:
    affinity: Object = {}
    if draft.chance(0.2 if pending else 0.04, "affinity"):
        affinity[REQUIRED] = [_pod_term(draft, app, pending) for _ in range(draft.one(1, 1, 2))]
    if draft.chance(0.3 if pending else 0.1, "affinity"):
        affinity[PREFERRED] = [
            {
                "weight": draft.random.randint(1, 100),
                "podAffinityTerm": _pod_term(draft, app, pending),
            }
            for _ in range(draft.one(1, 2))
        ]
    return affinity


def _spread(draft: Draft, app: str, slot: Object) -> Object:
    constraint = slot | {"maxSkew": draft.one(1, 1, 2, 3)} | _selecting(draft, app)
    if slot["whenUnsatisfiable"] == "DoNotSchedule" and draft.chance(0.25):
        constraint["minDomains"] = draft.one(2, 3, 5)
    for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
        if draft.chance(0.3):
            constraint[policy] = draft.one("Honor", "Ignore")
    if "labelSelector" in constraint and draft.chance(0.2):
        constraint["matchLabelKeys"] = draft.some(["rev", "absent"])
    return constraint
