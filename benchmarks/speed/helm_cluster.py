"""A cluster that looks as if Helm had made it, and the other input of an operator's questions.

It has ten workloads a node, each with three replicas, a Service, a PDB and a preferred
anti-affinity. A tenth of the nodes is empty.
"""

import itertools
import json
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import Any

import yaml

from benchmarks.speed.workloads import Manifest
from scheduler_core.model.node import HOSTNAME, ZONE
from tests.support.manifests import listing

# Both are after the creation of every object.
_NOW, _AN_HOUR_AGO = "2026-02-01T12:00:00Z", "2026-02-01T11:00:00Z"
_READY = [{"type": "Ready", "status": "True"}]


def write_input(folder: Path, nodes: int, seed: int) -> None:
    """The folder appears only once it is complete."""
    made, draft = HelmCluster(nodes, seed), folder.with_name(f"{folder.name}.draft")
    draft.mkdir(exist_ok=True)
    for name in ("cluster", "pending", "stuck", "metrics", "earlier"):
        (draft / f"{name}.json").write_text(json.dumps(listing(*getattr(made, name))))
    with (draft / "cluster.yaml").open("w") as file:
        file.writelines(_yaml_lines(listing(*made.cluster), "", ""))
    draft.rename(folder)


class HelmCluster:
    """Each attribute is the content of one file."""

    def __init__(self, nodes: int, seed: int = 1) -> None:
        self._versions = itertools.count(1000)
        self.cluster = [*self._nodes(nodes), *self._releases(nodes, Random(seed))]
        self.pending = list(self._pending(nodes, Random(seed)))
        """Half as many large pods as there are nodes, no two alike. A third select a pool."""
        self.stuck = list(self._stuck())
        """Three pods that fit on no node, each for another reason."""
        pods = [each for each in self.cluster if each["kind"] == "Pod"]
        self.metrics = list(_samples(pods, _NOW, seed))
        self.earlier = [*pods, *_samples(pods, _AN_HOUR_AGO, seed)]
        """An earlier snapshot. Right-sizing needs samples from at least two hours."""

    def _nodes(self, nodes: int) -> Iterator[Manifest]:
        room = {"cpu": "16", "memory": "64Gi", "pods": "110"}
        status = {"allocatable": room, "conditions": _READY}
        for i in range(nodes):
            labels = {HOSTNAME: f"n{i}", ZONE: f"z{i % 3}", "pool": f"p{i % 4}"}
            yield self._make("v1", "Node", f"n{i}", "", labels, status=status)

    def _releases(self, nodes: int, draw: Random) -> Iterator[Manifest]:
        homes = itertools.cycle(f"n{i}" for i in range(nodes * 9 // 10))
        healthy = {
            "currentHealthy": 3,
            "desiredHealthy": 2,
            "disruptionsAllowed": 1,
            "expectedPods": 3,
        }
        for i in range(nodes * 10):
            name, namespace = f"w{i}", f"team-{i % 20}"
            labels = {
                "app.kubernetes.io/name": f"chart{i % 25}",
                "app.kubernetes.io/instance": f"release{i // 3}",
                "app.kubernetes.io/component": ("server", "worker", "db")[i % 3],
            }
            selector = {"matchLabels": labels}
            term = {"labelSelector": selector, "topologyKey": HOSTNAME}
            terms = [{"weight": 1, "podAffinityTerm": term}]
            spec = _asking(draw.randrange(100, 600, 5), draw.randrange(128, 1500))
            spec["affinity"] = {
                "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}
            }
            yield from self._workload(name, namespace, labels, spec, [*itertools.islice(homes, 3)])
            yield self._make("v1", "Service", name, namespace, {}, spec={"selector": labels})
            pdb = {"spec": {"selector": selector, "maxUnavailable": 1}, "status": healthy}
            yield self._make("policy/v1", "PodDisruptionBudget", name, namespace, {}, **pdb)

    def _pending(self, nodes: int, draw: Random) -> Iterator[Manifest]:
        for i in range(nodes // 2):
            name, spec = f"large{i}", _asking(draw.randrange(9000, 12000), 1024 + i)
            if i % 3 == 0:
                spec["nodeSelector"] = {"pool": f"p{i % 4}"}
            yield from self._workload(name, "default", {"app": name}, spec, [None])

    def _stuck(self) -> Iterator[Manifest]:
        for name, spec in {
            "too-large": _asking(17_000, 1024),
            "no-such-pool": _asking(500, 1024) | {"nodeSelector": {"pool": "p4"}},
            "pinned": _asking(9000, 1024) | {"nodeSelector": {HOSTNAME: "n0"}},
        }.items():
            yield from self._workload(name, "default", {"app": name}, spec, [None])

    def _workload(
        self, name: str, namespace: str, selector: Manifest, spec: Manifest, homes: list[str | None]
    ) -> Iterator[Manifest]:
        labels = selector | {"app.kubernetes.io/managed-by": "Helm", "pod-template-hash": name}
        wanted = {
            "replicas": len(homes),
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        }
        owner = self._make("apps/v1", "ReplicaSet", name, namespace, labels, spec=wanted)
        yield owner
        reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name}
        reference |= {"uid": owner["metadata"]["uid"]}
        for i, home in enumerate(homes):
            pod = self._make("v1", "Pod", f"{name}-{i}", namespace, labels)
            pod["metadata"]["ownerReferences"] = [reference | {"controller": True}]
            if home:
                status = {"phase": "Running", "conditions": _READY}
                yield pod | {"spec": spec | {"nodeName": home}, "status": status}
            else:
                yield pod | {"spec": spec, "status": {"phase": "Pending"}}

    def _make(
        self, api: str, kind: str, name: str, namespace: str, labels: Manifest, **fields: Any
    ) -> Manifest:
        n = next(self._versions)
        metadata = {
            "name": name,
            "labels": labels,
            "uid": f"u-{n}",
            "resourceVersion": str(n),
            "creationTimestamp": f"2026-01-{1 + n % 28:02}T{n % 24:02}:{n % 60:02}:00Z",
        }
        if namespace:
            metadata["namespace"] = namespace
        return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


def _asking(millicores: int, mebibytes: int) -> Manifest:
    requests = {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"}
    container = {"name": "main", "image": "reg.test/app:1", "resources": {"requests": requests}}
    return {"priority": 0, "containers": [container]}


def _samples(pods: list[Manifest], time: str, seed: int) -> Iterator[Manifest]:
    """Most workloads use much less than they request, and about one in ten uses more."""
    noise = Random(f"{seed} {time}")
    for pod in pods:
        metadata, requests = pod["metadata"], pod["spec"]["containers"][0]["resources"]["requests"]
        workload = Random(f"{seed} {metadata['ownerReferences'][0]['name']}")
        share = workload.uniform(0.15, 1.1) * noise.uniform(0.9, 1)
        usage = {
            resource: f"{round(share * int(requests[resource].removesuffix(unit)))}{unit}"
            for resource, unit in (("cpu", "m"), ("memory", "Mi"))
        }
        yield {
            "apiVersion": "metrics.k8s.io/v1beta1",
            "kind": "PodMetrics",
            "metadata": {
                "name": metadata["name"],
                "namespace": metadata["namespace"],
                "creationTimestamp": time,
            },
            "timestamp": time,
            "window": "15s",
            "containers": [{"name": "main", "usage": usage}],
        }


def _yaml_lines(mapping: Manifest, first: str, indent: str) -> Iterator[str]:
    """As kubectl prints it, for these objects only. PyYAML would take longer than any question."""
    for key, value in sorted(mapping.items()):
        if not (value and isinstance(value, dict | list)):
            scalar = _plain(value) if isinstance(value, str) else json.dumps(value)
            yield f"{first}{key}: {scalar}\n"
        elif isinstance(value, dict):
            yield f"{first}{key}:\n"
            yield from _yaml_lines(value, f"{indent}  ", f"{indent}  ")
        else:
            yield f"{first}{key}:\n"
            for item in value:
                yield from _yaml_lines(item, f"{indent}- ", f"{indent}  ")
        first = indent


@lru_cache(1024)
def _plain(text: str) -> str:
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False))
    return text if tag.endswith(":str") else f'"{text}"'
