"""The demo's kubelets: pods start, fail to start or finish, and images are pulled."""

from collections.abc import Callable
from datetime import datetime
from zlib import crc32

from msgspec.structs import replace

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.model.meta import Condition
from scheduler_core.model.node import Image, Node
from scheduler_core.model.pod import ContainerState, ContainerStatus, Pod, StateReason
from scheduler_core.simulate.kubelets import Kubelets

_MIB = 1 << 20
_START_MILLISECONDS = 2_000
_GRACE_MILLISECONDS = 3_000
_CREATING = ContainerState(StateReason("ContainerCreating"))
_PULLING = ContainerState(StateReason("ImagePullBackOff"))
_RUNNING = ContainerState()
_COMPLETED = ContainerState(terminated=StateReason("Completed"))


class DemoKubelets(Kubelets):
    """They take seconds, so that people can watch."""

    def __init__(
        self,
        api: ApiServer,
        at: Callable[[datetime, Callable[[], None]], None],
        record_event: Callable[[str, Pod, str, str], None],
    ) -> None:
        super().__init__(api, at, shuffled=False)
        self._record_event = record_event
        self.missing_images: set[str] = set()
        self.missing_secrets: dict[str, str] = {}
        """By a pod's image, the missing Secret that the pod mounts."""

    def start_soon(self, pod: Pod) -> None:
        self._after(_START_MILLISECONDS, self.start, pod)

    def stop_soon(self, pod: Pod) -> None:
        self._after(_GRACE_MILLISECONDS, self._stop, pod)

    def resume(self, pod: Pod) -> None:
        """Every pod was bound here, and so is on its way already."""

    def start(self, pod: Pod) -> None:
        if pod.terminating:
            return
        image = pod.spec.containers[0].image
        if image in self.missing_images:
            self._api.put_status(self._reported(pod, "Pending", _PULLING, _RUNNING))
        elif secret := self.missing_secrets.get(image):
            self._api.put_status(self._reported(pod, "Pending", _CREATING, _CREATING))
            message = (
                f'MountVolume.SetUp failed for volume "{secret}" : secret "{secret}" not found'
            )
            self._record_event("kubelet", pod, "FailedMount", message)
        else:
            self._api.put_status(self._reported(pod, "Running", _RUNNING, _RUNNING))
            self._pull_images(pod)

    def finish(self, pod: Pod) -> None:
        # The API server sets the phase, as it must take the pod off its quota.
        self._api.finish(self._reported(pod, pod.status.phase, _COMPLETED, _COMPLETED))

    def discard_image(self, name: str) -> None:
        for node in list(self._api.state.objects.of(Node).values()):
            images = tuple(image for image in node.status.images if name not in image.names)
            self._api.put(replace(node, status=replace(node.status, images=images)))

    def _reported(
        self, pod: Pod, phase: str, main: ContainerState, sidecars: ContainerState
    ) -> Pod:
        now = self._api.now
        ready = Condition("Ready", str(main == _RUNNING), last_transition_time=now)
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
        return replace(pod, status=status)

    def _pull_images(self, pod: Pod) -> None:
        node = self._api.state.objects.of(Node)[pod.spec.node_name]
        names = {c.image for c in pod.spec.init_containers + pod.spec.containers}
        images = {*node.status.images, *(Image((name,), _image_size(name)) for name in names)}
        largest_first = tuple(sorted(images, key=lambda image: (-image.size_bytes, image.names)))
        self._api.put(replace(node, status=replace(node.status, images=largest_first)))


def _image_size(name: str) -> int:
    """The same on every node. Machine-learning images run to gigabytes."""
    size = 30 * _MIB + crc32(name.encode()) % (350 * _MIB)
    return size * 20 if "/ml/" in name else size
