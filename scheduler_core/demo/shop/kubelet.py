"""The demo's kubelets: pods start, fail to start or finish, and images are pulled."""

from collections import defaultdict
from datetime import timedelta
from zlib import crc32

from msgspec.structs import replace

from scheduler_core.demo.shop.store import Store
from scheduler_core.model.meta import Condition
from scheduler_core.model.node import Image, Node
from scheduler_core.model.pod import ContainerState, ContainerStatus, Pod, StateReason

_MIB = 1 << 20
_START = timedelta(seconds=2)
_CREATING = ContainerState(StateReason("ContainerCreating"))
_PULLING = ContainerState(StateReason("ImagePullBackOff"))
_RUNNING = ContainerState()
_COMPLETED = ContainerState(terminated=StateReason("Completed"))


class Kubelets:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.missing_images: set[str] = set()
        self.missing_secrets: dict[str, str] = {}
        """By a pod's image, the missing Secret that the pod mounts."""

    def start_pods(self) -> None:
        """Starts every pod that was bound a moment ago."""
        now = self._store.now
        started: dict[str, list[Pod]] = defaultdict(list)
        for pod in list(self._store.of(Pod).values()):
            if not pod.spec.node_name or pod.status.start_time:
                continue
            bound = pod.condition("PodScheduled")
            if bound and (bound.last_transition_time or now) > now - _START:
                continue
            image = pod.spec.containers[0].image
            if image in self.missing_images:
                self._report(pod, "Pending", _PULLING, _RUNNING)
            elif secret := self.missing_secrets.get(image):
                self._report(pod, "Pending", _CREATING, _CREATING)
                self._fail_mount(pod, secret)
            else:
                self._report(pod, "Running", _RUNNING, _RUNNING)
                started[pod.spec.node_name].append(pod)
        for name, pods in started.items():
            self._pull_images(self._store.of(Node)[name], pods)

    def stop_pods(self) -> list[Pod]:
        """Delete the pods whose grace period is over, and return them."""
        now, pods = self._store.now, self._store.of(Pod).values()
        due = [pod for pod in pods if (end := pod.metadata.deletion_timestamp) and end <= now]
        for pod in due:
            self._store.delete(pod)
        return due

    def discard_image(self, name: str) -> None:
        for node in list(self._store.of(Node).values()):
            images = tuple(image for image in node.status.images if name not in image.names)
            self._store.put(replace(node, status=replace(node.status, images=images)))

    def finish(self, pod: Pod) -> None:
        self._report(pod, "Succeeded", _COMPLETED, _COMPLETED)

    def _report(self, pod: Pod, phase: str, main: ContainerState, sidecars: ContainerState) -> None:
        now = self._store.now
        ready = Condition("Ready", str(phase == "Running"), last_transition_time=now)
        status = replace(
            pod.status,
            phase=phase,
            start_time=pod.status.start_time or now,
            conditions=(*(c for c in pod.status.conditions if c.type != "Ready"), ready),
            container_statuses=tuple(ContainerStatus(c.name, main) for c in pod.spec.containers),
            init_container_statuses=tuple(
                ContainerStatus(c.name, sidecars) for c in pod.spec.init_containers
            ),
        )
        self._store.put(replace(pod, status=status))

    def _fail_mount(self, pod: Pod, secret: str) -> None:
        message = f'MountVolume.SetUp failed for volume "{secret}" : secret "{secret}" not found'
        self._store.record_event("kubelet", pod, "FailedMount", message)

    def _pull_images(self, node: Node, pods: list[Pod]) -> None:
        names = {c.image for pod in pods for c in pod.spec.init_containers + pod.spec.containers}
        images = {*node.status.images, *(Image((name,), _image_size(name)) for name in names)}
        largest_first = tuple(sorted(images, key=lambda image: (-image.size_bytes, image.names)))
        self._store.put(replace(node, status=replace(node.status, images=largest_first)))


def _image_size(name: str) -> int:
    """The same on every node. Machine-learning images run to gigabytes."""
    size = 30 * _MIB + crc32(name.encode()) % (350 * _MIB)
    return size * 20 if "/ml/" in name else size
