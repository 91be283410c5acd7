"""The parts that generated changes are made of.

A case has a pool of nodes and two namespaces to itself, so many can share a control plane.
"""

import copy
import random
from dataclasses import dataclass

from tests.support.build import HOSTNAME, ZONE, node
from tests.support.cluster.api import Object
from tests.support.manifests import anti_affinity, manifest, priority_class, spread

OVERHEAD_MILLICORES = 250
CLASSES = [
    priority_class("low", 100),
    priority_class("high", 1000),
    priority_class("polite", 1000, preemptionPolicy="Never"),
    priority_class("agent", 100_000),
    manifest(
        "node.k8s.io/v1",
        "RuntimeClass",
        "sandbox",
        handler="sandbox",
        overhead={"podFixed": {"cpu": f"{OVERHEAD_MILLICORES}m"}},
    ),
]
TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
SURGE_AND_UNAVAILABLE = [
    (1, 0), (0, 1), (2, 0), (1, 1), (0, 2), ("100%", 0), ("50%", "50%"),
    (1, "10%"), (0, "10%"), ("10%", "34%"), ("30%", "60%"), (0, "100%"),
]  # fmt: skip


@dataclass
class Case:
    seed: int
    family: str
    features: list[str]
    # Steps that build the cluster, and the steps of the change itself.
    setup: list[Object]
    steps: list[Object]


def pool_name(seed: int) -> str:
    return f"team-{seed}"


def pool_of(obj: Object) -> str:
    """The pool of the case that an object belongs to."""
    meta = obj["metadata"]
    if obj["kind"] == "Node":
        return meta["labels"].get("pool", "")
    return meta.get("namespace", meta["name"]).removesuffix("-other")


def pod_spec(workload: Object) -> Object:
    return workload["spec"]["template"]["spec"]


def main_container(workload: Object) -> Object:
    return pod_spec(workload)["containers"][0]


def millicores(workload: Object) -> int:
    return int(main_container(workload)["resources"]["requests"]["cpu"].removesuffix("m"))


def set_cpu(workload: Object, amount: int) -> None:
    main_container(workload)["resources"]["requests"]["cpu"] = f"{amount}m"


def rolling(**limits: int | str) -> Object:
    return {"type": "RollingUpdate", "rollingUpdate": limits}


class Draft(random.Random):
    """A case in the making."""

    def __init__(self, seed: int) -> None:
        super().__init__(f"changes:{seed}")
        self.pool = pool_name(seed)
        self.other = f"{self.pool}-other"
        self.nodes: list[Object] = []
        self.features: list[str] = []
        self.setup: list[Object] = []
        self.steps: list[Object] = []

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def feature(self, *choices: str) -> str:
        """Choose one, and note it. An empty one stands for the plain case."""
        if chosen := self.choice(choices):
            self.features.append(chosen)
        return chosen

    def given(self, *manifests: Object) -> None:
        """Apply these and wait, before the dump is taken."""
        if manifests:
            self.setup.append({"apply": copy.deepcopy(list(manifests))})

    def apply(self, *manifests: Object) -> None:
        self.steps.append({"apply": copy.deepcopy(list(manifests))})

    def cluster(self, count: int, *, tainted: int = 0, ballast: bool = False) -> list[str]:
        """Make nodes of 4 CPUs. Ballast is pods without a controller, which use up some of them."""
        names = [f"{self.pool}-n{i}" for i in range(count)]
        zones = self.choice(["ab", "abc", "abc"])
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        for index, name in enumerate(names):
            zone = f"zone-{zones[index % len(zones)]}"
            made = node(name, zone=zone, labels={"pool": self.pool}, status=ready)
            made["status"]["capacity"] = made["status"]["allocatable"]
            if index >= count - tainted:
                made["spec"]["taints"] = [TAINT]
            self.nodes.append(made)
        loads = {name: self.choice([0, 1000, 2000, 2400]) for name in names if ballast}
        pods = [self.bare_pod(name, cpu) for name, cpu in loads.items() if cpu]
        namespaces = [manifest("v1", "Namespace", name) for name in (self.pool, self.other)]
        self.given(*namespaces, *self.nodes, *pods)
        return names

    def bare_pod(self, node_name: str, cpu: int) -> Object:
        spec = self._pod("other", cpu) | {"nodeName": node_name}
        return manifest("v1", "Pod", f"on-{node_name}", {"namespace": self.other}, spec=spec)

    def _pod(self, name: str, cpu: int) -> Object:
        container = {
            "name": "main",
            "image": f"reg.test/{name}:1",
            "env": [{"name": "MODE", "value": "one"}],
            "resources": {"requests": {"cpu": f"{cpu}m", "memory": "256Mi"}},
        }
        return {"nodeSelector": {"pool": self.pool}, "containers": [container]}

    def namespaced(self, api_version: str, kind: str, name: str, **spec: object) -> Object:
        return manifest(api_version, kind, name, {"namespace": self.pool}, spec=spec)

    def workload(self, kind: str, name: str, cpu: int, replicas: int = 0, **pod: object) -> Object:
        template = {"metadata": {"labels": {"app": name}}, "spec": self._pod(name, cpu) | pod}
        if kind == "Job":
            template["spec"]["restartPolicy"] = "Never"
            return self.namespaced("batch/v1", kind, name, parallelism=replicas, template=template)
        spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
        if kind != "DaemonSet":
            spec["replicas"] = replicas
        if kind == "StatefulSet":
            spec["serviceName"] = name
        return self.namespaced("apps/v1", kind, name, **spec)

    def neighbour(self, kind: str, name: str, cpu: int, replicas: int = 0, **pod: object) -> Object:
        """A workload in the namespace that has no quota."""
        made = self.workload(kind, name, cpu, replicas, **pod)
        made["metadata"]["namespace"] = self.other
        return made

    def strategy(self, deployment: Object) -> None:
        form = self.choice(["default"] * 3 + ["Recreate"] + ["rolling"] * 5)
        if form == "Recreate":
            deployment["spec"]["strategy"] = {"type": form}
        elif form == "rolling":
            surge, unavailable = self.choice(SURGE_AND_UNAVAILABLE)
            deployment["spec"]["strategy"] = rolling(maxSurge=surge, maxUnavailable=unavailable)
            form = f"surge {surge} unavailable {unavailable}"
        self.features.append(form)

    def place(self, workload: Object, *rules: str) -> None:
        """Give a workload one of these placement rules, and no more replicas than it allows."""
        rule, spec, pod = self.feature(*rules), workload["spec"], pod_spec(workload)
        term: Object = {"labelSelector": {"matchLabels": spec["template"]["metadata"]["labels"]}}
        if rule.endswith("by revision"):
            term["matchLabelKeys"] = ["pod-template-hash"]
        most = None
        if rule == "hostPort":
            main_container(workload)["ports"] = [{"containerPort": 8080, "hostPort": 8080}]
            most = len(self.nodes)
        elif "anti-affinity" in rule:
            key = ZONE if "zone" in rule else HOSTNAME
            pod["affinity"] = anti_affinity(topologyKey=key, **term)
            most = len({each["metadata"]["labels"][key] for each in self.nodes})
        elif "spread" in rule:
            if "taints" in rule:
                term["nodeTaintsPolicy"] = "Honor"
            key = HOSTNAME if "host" in rule else ZONE
            pod["topologySpreadConstraints"] = [spread(topologyKey=key, **term)]
        if most and "replicas" in spec:
            spec["replicas"] = min(spec["replicas"], most)

    def revise(self, workload: Object, *changes: str) -> Object:
        """The next version of a manifest, with one of these changes, such as `image+scale`."""
        after = copy.deepcopy(workload)
        container, spec = main_container(after), after["spec"]
        for change in self.feature(*changes).split("+"):
            if change == "image":
                container["image"] += "1"
            elif change == "env":
                container["env"][0]["value"] += "-more"
            elif change == "cpu":
                set_cpu(after, millicores(after) + self.choice([100, 500, 1000, 1500, 2500]))
            elif change == "less cpu":
                set_cpu(after, millicores(after) // 2)
            elif change == "scale":
                spec["replicas"] += self.choice([1, 2, 2, 4])
            elif change == "shrink":
                spec["replicas"] = max(0, spec["replicas"] - self.choice([1, 1, 2]))
        return after

    def quota(self, hard: dict[str, object], **spec: object) -> Object:
        hard = {key: str(value) for key, value in hard.items()}
        return self.namespaced("v1", "ResourceQuota", "limit", hard=hard, **spec)

    def tight_quota(self, pods: int, cpu: int, **spec: object) -> Object:
        """A quota for this many pods of this size, and perhaps a few more."""
        pods += self.choice([0, 0, 0, 1, 1, 2])
        amounts = {
            "pods": pods,
            "requests.cpu": f"{pods * cpu}m",
            "cpu": f"{pods * cpu}m",
            "requests.memory": f"{pods * 256}Mi",
        }
        resource = self.choice(["pods", *amounts])
        self.features.append(f"quota on {resource}")
        return self.quota({resource: amounts[resource]}, **spec)
