"""Finds likely typos in a pod's spec: in quantities, labels, tolerations and names."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.analysis.fixes import rules
from scheduler_core.analysis.fixes.edit import Edit
from scheduler_core.analysis.fixes.requests import with_resources
from scheduler_core.analysis.fixes.result import ChangeKind
from scheduler_core.analysis.fixes.source import PodSource
from scheduler_core.controllers.node_lifecycle import is_transient_key
from scheduler_core.model.node import Taint, Toleration
from scheduler_core.model.pod import PodSpec, Resources
from scheduler_core.model.pod_spec import all_containers, hard_constraints, node_terms, pod_terms
from scheduler_core.model.quantity import CPU, MEMORY, Quantity, is_bytes, parse_quantity, to_amount
from scheduler_core.model.selectors import PodSelector, equalities
from scheduler_core.state import ClusterState

# Just above the likeness of `arm64` and `amd64`.
_MIN_SIMILARITY = 0.82
# What tells `us-east-1a` from `us-east-1d`, or `node-7` from `node-12`, was seldom mistyped.
_SERIAL = re.compile(r"\d+[a-z]?\b|\d+|(?<=[-._])[a-z]$")
_MEBIBYTE = 2**20


class Typo(NamedTuple):
    text: str
    correction: Edit


def find_typos(
    source: PodSource, state: ClusterState, schedulers: Collection[str], *, launchable: bool = False
) -> list[Typo]:
    """If a node that suits the pod is `launchable`, it is no sign of a typo that none exists."""
    finder = _TypoFinder(source.spec, state)
    found = [
        *finder.quantities(launchable),
        *(() if launchable else (*finder.resource_names(), *finder.node_selector())),
        *(() if source.pinned or launchable else finder.node_affinity()),
        *finder.tolerations(),
        *finder.topology_keys(),
        *finder.affinity_labels(source),
    ]
    name = source.pod.scheduler_name
    if name not in schedulers and (meant := nearest(name, schedulers)):
        text = f"No scheduler here is called {name}, but one is called {meant}."
        change = partial(replace, scheduler_name=meant)
        found.append(_typo(text, "scheduler", "", f"schedulerName {name}", meant, change))
    return list({typo.text: typo for typo in found}.values())


def nearest(word: str, known: Iterable[str]) -> str:
    """The one that `word` is a misspelling of; empty if there is none."""
    stem = _SERIAL.sub("", word)
    others = {other.lower(): other for other in sorted(known) if _SERIAL.sub("", other) != stem}
    close = difflib.get_close_matches(word.lower(), others, n=1, cutoff=_MIN_SIMILARITY)
    swapped = [o for o in others if len(o) > 2 and _is_transposed(o, word.lower())]
    return others[(close or swapped)[0]] if close or swapped else ""


def _is_transposed(one: str, other: str) -> bool:
    return len(one) == len(other) and any(
        one[:at] + one[at + 1] + one[at] + one[at + 2 :] == other for at in range(len(one) - 1)
    )


def _nearest_key(key: str, known: Collection[str]) -> str:
    """A shared prefix would make any two keys look alike, so the parts are compared apart."""
    prefix, _, name = key.rpartition("/")
    parts = [other.rpartition("/")[::2] for other in sorted(known)]
    if meant := nearest(name, [n for p, n in parts if p == prefix]):
        return f"{prefix}/{meant}".lstrip("/")
    prefixes = [p for p, n in parts if n == name]
    # Or the prefix was forgotten, or is of an older convention: `beta.kubernetes.io/arch`.
    related = [p for p in prefixes if p.endswith(prefix) or prefix.endswith(p)]
    meant = nearest(prefix, prefixes) or next(iter(related), "")
    return f"{meant}/{name}".lstrip("/") if meant or related else ""


def _typo(
    text: str,
    kind: ChangeKind,
    target: str,
    old: object,
    new: object,
    change: Callable[[PodSpec], PodSpec],
) -> Typo:
    title = f"Correct {old} to {new}"
    return Typo(text, Edit(kind, target, title, 0, spec=change, corrects_typo=True))


class _TypoFinder:
    def __init__(self, spec: PodSpec, state: ClusterState) -> None:
        self._spec, self._state, self._nodes = spec, state, state.nodes
        parts = [c.resources for c in all_containers(spec)]
        self._resources = [*parts, spec.resources or Resources()]

    @cached_property
    def _keys(self) -> set[str]:
        return {key for node in self._nodes.objects for key in node.metadata.labels}

    def quantities(self, any_size: bool) -> Iterator[Typo]:
        wrong: dict[str, dict[str, tuple[Quantity, str]]] = {}
        for part in self._resources:
            for resource, quantity in (*part.requests.items(), *part.limits.items()):
                if found := self._misread(resource, quantity, any_size):
                    wrong.setdefault(resource, {})[quantity.text] = found
        for resource, each in wrong.items():
            meant = {old: new for old, (new, _) in each.items()}
            old, (new, why) = next(iter(each.items()))
            text = f"{resource}: {old} {why}. Did you mean {new}?"
            change = partial(with_resources, change=partial(_with_quantities, resource, meant))
            yield _typo(text, "request", resource, f"{resource}: {old}", new, change)

    def _misread(
        self, resource: str, quantity: Quantity, any_size: bool
    ) -> tuple[Quantity, str] | None:
        found = re.fullmatch(r"([0-9]+)([A-Za-z]*)", quantity.text)
        if not found or not quantity.milli:
            return None
        number, unit = int(found[1]), found[2]
        largest = 0 if any_size else int(self._nodes.allocatable(resource).max(initial=0))
        amount = to_amount(resource, quantity.milli)
        if resource == CPU and 0 < largest < amount / 2:
            # The API server prints 1000 as 1k.
            cores = number * 1000 if unit == "k" else number
            if unit != "m" and 100 <= cores <= largest and cores % 5 == 0:
                meant = Quantity.from_milli(cores)
                return meant, f"is {amount // 1000:,} whole CPUs, far more than any node has"
        elif is_bytes(resource) and unit == "m" and amount < _MEBIBYTE:
            return parse_quantity(f"{number}Mi"), f"is {number / 1000:g} bytes, as m means milli"
        elif resource == MEMORY and not unit and number < 100_000:
            meant = parse_quantity(f"{number}{'Gi' if number <= 32 else 'Mi'}")
            return meant, f"has no unit, so it is {number:,} bytes"
        elif (
            resource == MEMORY
            and unit in ("Gi", "G")
            and number >= 100
            and 0 < largest < amount / 2
        ):
            return parse_quantity(f"{number}M{unit[1:]}"), "is far more than any node has"
        return None

    def resource_names(self) -> Iterator[Typo]:
        known = [name for name in self._nodes.resources if "/" in name]
        for name in {name: None for part in self._resources for name in part.requests}:
            if "/" in name and name not in known and (meant := _nearest_key(name, known)):
                text = f"No node has the resource {name}, but some have {meant}."
                change = partial(with_resources, change=partial(_renamed, name, meant))
                yield _typo(text, "request", name, name, meant, change)

    def node_selector(self) -> Iterator[Typo]:
        for key, value in self._spec.node_selector.items():
            if meant := self._label(key, value):
                old, new = f"{key}={value}", "=".join(meant)
                change = partial(rules.with_selector, key, dict([meant]))
                yield _typo(_no_node(old, new), "nodeSelector", key, old, new, change)

    def node_affinity(self) -> Iterator[Typo]:
        for index, term in enumerate(node_terms(self._spec)):
            for rule in term.match_expressions:
                better = []
                if rule.operator == "Exists" and (key := self._key(rule.key)):
                    better.append((rule.key, key, replace(rule, key=key)))
                for value in rule.values if rule.operator == "In" else ():
                    if meant := self._label(rule.key, value):
                        values = tuple(meant[1] if v == value else v for v in rule.values)
                        fixed = replace(rule, key=meant[0], values=values)
                        better.append((f"{rule.key}={value}", "=".join(meant), fixed))
                for old, new, fixed in better:
                    change = partial(rules.with_requirement, index, rule, fixed)
                    yield _typo(_no_node(old, new), "nodeAffinity", "", old, new, change)

    def tolerations(self) -> Iterator[Typo]:
        everything = self._nodes.untolerated(())
        taints = [taint for taint, _ in everything.hard + everything.soft]
        standing = [taint for taint, _ in self._nodes.untolerated(self._spec.tolerations).hard]
        for toleration in self._spec.tolerations:
            meant_so = toleration.compares or is_transient_key(toleration.key)
            if meant_so or any(map(toleration.tolerates, taints)):
                continue
            if taint := next((t for t in standing if _nearly_tolerates(toleration, t)), None):
                value = "" if toleration.operator == "Exists" else taint.value
                effect = taint.effect if toleration.effect else ""
                meant = Toleration(taint.key, toleration.operator, value, effect)
                text = f"The toleration {toleration} matches no taint, but nearly matches {taint}."
                change = partial(_with_toleration, toleration, meant)
                yield _typo(
                    text, "toleration", str(taint), f"the toleration {toleration}", meant, change
                )

    def topology_keys(self) -> Iterator[Typo]:
        for rule in hard_constraints(self._spec):
            if meant := self._key(old := rule.topology_key):
                change = rules.changing(rule, topology_key=meant)
                yield _typo(
                    _no_node(old, meant), "spread", old, f"topologyKey {old}", meant, change
                )
        for anti in (False, True):
            kind: ChangeKind = "podAntiAffinity" if anti else "podAffinity"
            for term in pod_terms(self._spec, anti):
                if meant := self._key(old := term.topology_key):
                    fixed = replace(term, topology_key=meant)
                    change = partial(rules.with_pod_term, anti, term, fixed)
                    target = rules.term_target(self._spec, anti, term)
                    yield _typo(
                        _no_node(old, meant), kind, target, f"topologyKey {old}", meant, change
                    )

    def affinity_labels(self, source: PodSource) -> Iterator[Typo]:
        own, pods = source.pod.metadata.labels, self._state.pods
        for term in pod_terms(self._spec, anti=False):
            if (selector := term.label_selector) is None:
                continue
            for key, value in selector.match_labels.items():
                anywhere = PodSelector(None, equalities({key: value}))
                if own.get(key) == value or pods.count(anywhere).any():
                    continue
                values = {info.identity.labels.get(key, "") for info in pods}
                if meant := nearest(value, values - {""}):
                    labels = replace(selector, match_labels=selector.match_labels | {key: meant})
                    fixed = replace(term, label_selector=labels)
                    change = partial(rules.with_pod_term, False, term, fixed)
                    old, new = f"{key}={value}", f"{key}={meant}"
                    text = f"No placed pod has the label {old}, but some have {new}."
                    target = rules.term_target(self._spec, False, term)
                    yield _typo(text, "podAffinity", target, old, new, change)

    def _key(self, key: str) -> str:
        return "" if key in self._keys else _nearest_key(key, self._keys)

    def _label(self, key: str, value: str) -> tuple[str, str] | None:
        meant = self._key(key) or key
        values = self._nodes.labels.topology(meant).code_of
        if value in values:
            return None if meant == key else (meant, value)
        close = nearest(value, values)
        return (meant, close) if close else None


def _no_node(old: str, new: str) -> str:
    return f"No node has the label {old}, but some have {new}."


def _nearly_tolerates(toleration: Toleration, taint: Taint) -> bool:
    """Whether just one of key, value and effect is off, and not by much."""
    key = toleration.key == taint.key
    value = toleration.operator == "Exists" or toleration.value == taint.value
    effect = toleration.effect in ("", taint.effect)
    if key and effect:
        return not toleration.value or bool(nearest(toleration.value, [taint.value]))
    return value and (key or (effect and bool(_nearest_key(toleration.key, [taint.key]))))


def _with_toleration(old: Toleration, new: Toleration, spec: PodSpec) -> PodSpec:
    return replace(spec, tolerations=tuple(new if t == old else t for t in spec.tolerations))


def _with_quantities(resource: str, meant: dict[str, Quantity], own: Resources) -> Resources:
    requests, limits = (
        {name: meant.get(q.text, q) if name == resource else q for name, q in part.items()}
        for part in (own.requests, own.limits)
    )
    return Resources(requests, limits)


def _renamed(old: str, new: str, own: Resources) -> Resources:
    requests, limits = (
        {new if name == old else name: quantity for name, quantity in part.items()}
        for part in (own.requests, own.limits)
    )
    return Resources(requests, limits)
