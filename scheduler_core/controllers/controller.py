"""The plainest controller: it replaces each pod that is taken from it, one for one."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from scheduler_core.controllers import new_pods
from scheduler_core.controllers.api_server import REPLACES, ApiServer, known_as
from scheduler_core.controllers.refusals import refusal_text
from scheduler_core.disruption.template_drift import drifted_fields
from scheduler_core.model.errors import ForbiddenError, located
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import WorkloadKey, workload_of
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import controller_of
from scheduler_core.state.usage import own_sample


def pods_by_workload(pod: Pod) -> Iterator[tuple[str, str]]:
    yield pod.namespace, workload_of(pod)[1]


def workload_pods(state: ClusterState, namespace: str, kind: str, name: str) -> list[Pod]:
    """Includes those that have finished or are terminating."""
    pods = state.objects.index(Pod, pods_by_workload)[namespace, name].values()
    return [pod for pod in pods if workload_of(pod)[0] == kind]


class Controller:
    """Stands for a ReplicaSet that nobody has changed, or for a controller of an unknown kind.

    It goes by the pods that it had, not by `replicas`, since an input may lack some of them.
    """

    def __init__(self, api: ApiServer, key: WorkloadKey) -> None:
        self.api, self.key = api, key
        self.changed = False
        """Whether a step has changed the workload."""
        self.vacancies: list[Pod] = []
        """The pods that were taken away, and have no replacement yet."""
        self.refusal = ""
        """Why the API server refused the last pod."""
        self.was_refused = False
        self.failure = ""
        """Why it has given up for good."""

    def disrupted(self, pod: Pod) -> None:
        """Something else is about to delete the pod."""
        new_pods.infer_claims(self.api, pod)
        self.vacancies.append(pod)

    def observe(self, key: str, pod: Pod | None) -> bool:
        """One of its pods has changed or gone. True if it should sync."""
        return False

    def sync(self) -> bool:
        """Takes one step. True if it should sync again, although none of its pods has changed."""
        self.refusal = ""
        while self.vacancies and self._replace(self.vacancies[0]):
            pass
        return False

    def retry(self) -> None:
        """Its back-off after a refusal has ended."""

    def unreplaced(self) -> list[Pod]:
        """The pods whose replacements it still wants."""
        return self.vacancies

    def waits_for(self) -> Pod | None:
        """The pod that must be Ready, or gone, before it goes on."""
        return None

    def holdup(self) -> str:
        """Why it does not create the pods that it wants, as a clause."""
        return self.failure or (self.refusal and refusal_text(self.refusal))

    def successor(self, pod: Pod) -> Pod:
        """A copy of the pod, unless its template has come to ask for more."""
        drifts = drifted_fields(pod, self.api.state) not in ([], ["schedulingGates"])
        if not (drifts and (owner := controller_of(pod, self.api.state.objects))):
            return new_pods.copy_of(self.api, pod)
        meta, sibling = new_pods.copy_of(self.api, pod).metadata, new_pods.Sibling(pod, None)
        with located(obj=f"{owner.kind} {owner.key}", field="spec.template"):
            return new_pods.from_template(self.api, meta, owner.spec.template.spec, sibling)

    def create(self, build: Callable[[], Pod], replaces: Pod | None, hint: str = "") -> Pod | None:
        """Creates the pod that `build` gives, with a name from `hint`. None if it is refused."""
        api = self.api
        try:
            pod = build()
            first = known_as(replaces).partition("/")[2] if replaces else ""
            name = self._name(pod, hint or (f"{first}-new" if first else f"{self.key.name}-new-"))
            annotations, status = pod.metadata.annotations, pod.status
            if first not in ("", name):
                annotations = annotations | {REPLACES: first}
            if replaces is None or self.changed:
                new_pods.doubt_unread_policies(api, pod.namespace)
            if replaces is None:
                api.count_new_pods(1)
            elif self._is_like(pod, replaces):
                status = new_pods.status_after(api, replaces)
            meta = replace(pod.metadata, name=name, annotations=annotations)
            pod = api.create(Pod(meta, pod.spec, status))
        except ForbiddenError as error:
            self.refusal, self.was_refused = error.problem, True
            return None
        if replaces:
            self.vacancies.remove(replaces)
            if name != replaces.name and (sample := own_sample(api.state.objects, replaces)):
                api.put(replace(sample, metadata=replace(sample.metadata, name=name)))
        return pod

    def _replace(self, old: Pod) -> Pod | None:
        return self.create(lambda: self.successor(old), old)

    def _name(self, pod: Pod, hint: str) -> str:
        return self.api.pod_name(pod, hint)

    def _is_like(self, pod: Pod, old: Pod) -> bool:
        """Whether it is of the same revision, and so runs as well or as badly."""
        return True
