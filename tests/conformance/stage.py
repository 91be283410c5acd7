"""One scenario's objects on a real API server, kept the same from probe to probe."""

import copy
import itertools
import json
import time

from tests.conformance.recording import key, nominated_node
from tests.support.cluster.api import ApiError, Object, url_of
from tests.support.cluster.control_plane import ControlPlane

# The scheduler hears of each kind through a watch of its own, and logs nothing for most of them.
WATCH_LAG_SECONDS = 0.05
GATE = {"name": "example.com/recorder"}


class Stage:
    def __init__(self, api: ControlPlane, cluster: list[Object]) -> None:
        self.api = api
        self.refused: dict[str, str] = {}
        self._cluster = cluster
        self._markers = itertools.count()
        self._served: dict[str, Object] = {}
        others = [obj for obj in cluster if obj["kind"] != "Pod"]
        for made in api.create_all(others):
            self._keep(made)
        self._pods = {key(obj["metadata"]): obj for obj in cluster if obj["kind"] == "Pod"}
        for pod in self._pods.values():
            self.create(pod)

    def _keep(self, obj: Object) -> None:
        obj["metadata"].pop("managedFields", None)
        self._served[url_of(obj)] = obj

    def served(self, obj: Object) -> Object:
        return self._served[url_of(obj)]

    def create(self, pod: Object) -> bool:
        """Create a pod and hand it its claims. False if admission or validation refuses it."""
        try:
            self._keep(self.api.create(pod))
        except ApiError as error:
            if error.status not in (403, 422):
                raise
            self.refused[key(pod["metadata"])] = json.loads(str(error).split(" ", 3)[3])["message"]
            return False
        if "uid" in pod["metadata"]:
            self._adopt(pod)
        return True

    def _adopt(self, pod: Object) -> None:
        """The API server picks a new UID, so the objects that the pod owns must follow."""
        written, real = pod["metadata"]["uid"], self.served(pod)["metadata"]["uid"]
        for obj in self._cluster:
            owners = obj["metadata"].get("ownerReferences")
            if owners and owners[0]["uid"] == written:
                patch = {"metadata": {"ownerReferences": [owners[0] | {"uid": real}]}}
                self._keep(self.api.call("PATCH", url_of(obj), patch))

    def submit(self, probe: Object) -> str | None:
        """Let the scheduler see a probe, but not before its status and its claims are right.

        Returns the pod whose being held back would show that the probe is gated, or None if the
        probe is refused.
        """
        if "status" not in probe and "uid" not in probe["metadata"]:
            return key(probe["metadata"]) if self.create(probe) else None
        gated = copy.deepcopy(probe)
        gated["spec"]["schedulingGates"] = [GATE]
        status = gated.pop("status", None)
        if not self.create(gated):
            return None
        time.sleep(WATCH_LAG_SECONDS)
        if status:  # after the claims: a new status wakes a held pod, a claim's new owner does not
            self.api.call("PATCH", url_of(probe) + "/status", {"status": status})
        self._keep(self.api.call("PATCH", url_of(probe), {"spec": {"schedulingGates": None}}))
        # The probe was held back on the way, so only a later pod tells when it has been judged.
        spec = {"containers": [{"name": "main", "image": "none"}], "schedulingGates": [GATE]}
        meta = {"name": f"marker-{next(self._markers)}"}
        self.api.create({"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec})
        return key(meta)

    def put_back(self, victim: str) -> None:
        self.api.remove(self._pods[victim])
        self.create(self._pods[victim])
        if "uid" in self._pods[victim]["metadata"]:
            time.sleep(WATCH_LAG_SECONDS)

    def restore_nominations(self, node: str) -> None:
        """A preemption clears the nominations of lower-priority pods to its node."""
        for name, pod in self._pods.items():
            if nominated_node(pod) == node and name not in self.refused:
                self._restore_status(pod)

    def restore_claims(self, probe: Object) -> None:
        """The scheduler frees an allocated claim that stands in a pod's way."""
        named = {
            entry.get("resourceClaimName") for entry in probe["spec"].get("resourceClaims", [])
        }
        for obj in self._cluster if named else ():
            if obj["kind"] == "ResourceClaim" and obj["metadata"]["name"] in named:
                self._restore_status(obj)

    def _restore_status(self, obj: Object) -> None:
        if "status" not in obj:
            return
        now = self.api.get(obj)["status"]
        if any(now.get(field) != value for field, value in obj["status"].items()):
            self.api.call("PATCH", url_of(obj) + "/status", {"status": obj["status"]})
        time.sleep(WATCH_LAG_SECONDS)
