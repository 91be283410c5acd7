"""A scheduler extender: its filter, prioritize, preempt and bind verbs, and their wire format."""

from collections.abc import Mapping, Sequence
from threading import Semaphore
from typing import Any, NamedTuple, TypeVar

import msgspec

from scheduler_core.framework.config import ExtenderConfig
from scheduler_core.framework.results import SchedulingError
from scheduler_core.model.decoding import to_manifest
from scheduler_core.model.meta import Int32
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod

T = TypeVar("T")


class FilterResult(NamedTuple):
    survivors: set[str]
    failed: dict[str, str]
    unresolvable: dict[str, str]
    as_objects: bool
    """Whether the survivors came back as whole nodes instead of names."""


class Victims(NamedTuple):
    pods: list[Pod]
    violations: int


class _Reply(msgspec.Struct, rename=lambda name: name.replace("_", "")):
    """The base of replies. Extenders write keys in any case, so they are lowered first."""


class _FilterReply(_Reply):
    nodes: dict[str, Any] | None = None
    node_names: list[str] | None = None
    failed_nodes: dict[str, str] | None = None
    failed_and_unresolvable_nodes: dict[str, str] | None = None
    error: str | None = None


class _NodeName(_Reply):
    name: str


class _HostScore(_Reply):
    host: str
    score: Int32 = 0


class _PreemptReply(_Reply):
    node_name_to_meta_victims: dict[str, Any] | None = None


class _MetaVictims(_Reply):
    pods: list[Any] | None = None
    num_pdb_violations: int = 0


class _MetaPod(_Reply):
    uid: str


class _BindReply(_Reply):
    error: str | None = None


class Extender:
    def __init__(self, config: ExtenderConfig, slots: Semaphore) -> None:
        """Each call takes one of `slots`, which all of a config's extenders share."""
        from scheduler_core.framework.extender_http import ExtenderClient  # ssl is slow to import.

        self.config = config
        self.name = f"Extender {config.url_prefix}"
        self.filters = bool(config.filter_verb)
        self.scores = bool(config.prioritize_verb)
        self._client = ExtenderClient(config, slots)

    def is_interested(self, pod: Pod) -> bool:
        managed = {resource.name for resource in self.config.managed_resources}
        return not managed or any(
            managed.intersection(container.resources.requests)
            or managed.intersection(container.resources.limits)
            for container in pod.spec.containers + pod.spec.init_containers
        )

    def filter(self, pod: Pod, nodes: Sequence[Node]) -> FilterResult:
        answer = self._client.post(self.config.filter_verb, self._arguments(pod, nodes))
        reply = self._read(answer, _FilterReply)
        if reply.error:
            raise SchedulingError(reply.error)
        by_name = self.config.node_cache_capable and reply.node_names is not None
        survivors = set(reply.node_names or () if by_name else self._names_in(reply.nodes))
        if unknown := survivors - {node.name for node in nodes}:
            raise SchedulingError(
                f'extender "{self.config.url_prefix}" claims a filtered node "{min(unknown)}" '
                "which is not found in the input node list"
            )
        unresolvable = reply.failed_and_unresolvable_nodes or {}
        return FilterResult(survivors, reply.failed_nodes or {}, unresolvable, not by_name)

    def prioritize(self, pod: Pod, nodes: Sequence[Node]) -> dict[str, int]:
        answer = self._client.post(self.config.prioritize_verb, self._arguments(pod, nodes))
        scores: dict[str, int] = {}
        for item in self._read(answer or [], list[Any]):
            entry = self._read(item, _HostScore)
            scores[entry.host] = scores.get(entry.host, 0) + entry.score
        return scores

    def preempt(
        self, pod: Pod, candidates: Mapping[str, Victims]
    ) -> dict[str, tuple[list[str], int]]:
        """For each node that it accepts: the victims' UIDs, and the number of PDB violations."""
        by_uid = self.config.node_cache_capable
        offer = {
            node: {
                "Pods": [{"UID": uid_of(p)} if by_uid else _manifest(p) for p in victims.pods],
                "NumPDBViolations": victims.violations,
            }
            for node, victims in candidates.items()
        }
        body = {
            "Pod": _manifest(pod),
            "NodeNameToVictims": None if by_uid else offer,
            "NodeNameToMetaVictims": offer if by_uid else None,
        }
        reply = self._read(self._client.post(self.config.preempt_verb, body), _PreemptReply)
        accepted = {}
        for node, entry in (reply.node_name_to_meta_victims or {}).items():
            meta = self._read(entry, _MetaVictims)
            uids = [self._read(victim, _MetaPod).uid for victim in meta.pods or ()]
            accepted[node] = uids, meta.num_pdb_violations
        return accepted

    def bind(self, pod: Pod, node: str) -> None:
        body = {
            "PodName": pod.name,
            "PodNamespace": pod.namespace,
            "PodUID": uid_of(pod),
            "Node": node,
        }
        answer = self._client.post(self.config.bind_verb, body)
        if error := self._read({} if answer is None else answer, _BindReply).error:
            raise SchedulingError(error)

    def _arguments(self, pod: Pod, nodes: Sequence[Node]) -> dict[str, Any]:
        if self.config.node_cache_capable:
            return {"Pod": _manifest(pod), "Nodes": None, "NodeNames": [n.name for n in nodes]}
        listed = {"metadata": {}, "items": [to_manifest(node) for node in nodes]}
        return {"Pod": _manifest(pod), "Nodes": listed, "NodeNames": None}

    def _names_in(self, node_list: dict[str, Any] | None) -> list[str]:
        items = self._read(_lowered(node_list or {}).get("items") or [], list[dict[str, Any]])
        return [self._read(_lowered(item).get("metadata"), _NodeName).name for item in items]

    def _read(self, data: Any, shape: type[T]) -> T:
        try:
            return msgspec.convert(_lowered(data) if isinstance(data, dict) else data, shape)
        except msgspec.ValidationError as error:
            raise SchedulingError(f"{self.name} sent a malformed reply: {error}") from None


def uid_of(pod: Pod) -> str:
    """The UID by which an extender names a pod. A hand-written pod has none, so its key serves."""
    return pod.metadata.uid or pod.key


def _manifest(pod: Pod) -> dict[str, Any]:
    manifest = to_manifest(pod)
    manifest["metadata"] |= {"namespace": pod.namespace, "uid": uid_of(pod)}
    return manifest


def _lowered(data: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in data.items()}
