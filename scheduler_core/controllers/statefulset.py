"""The StatefulSet controller: one pod for each ordinal, made and replaced in order."""

from itertools import count

from msgspec.structs import replace

from scheduler_core.controllers.api_server import ApiServer, admission_of
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.model.meta import ObjectMeta
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.model.volumes import PVCTemplate, PVCVolumeSource, Volume
from scheduler_core.model.workloads import Ordinals, Owner, StatefulSet, WorkloadKey, WorkloadSpec


def _by_ordinal(name: str) -> tuple[int, str]:
    return len(name), name


class StatefulSetController(WorkloadController):
    def __init__(self, api: ApiServer, key: WorkloadKey) -> None:
        super().__init__(api, key)
        stored = self.owner.status.current_revision if isinstance(self.owner, StatefulSet) else ""
        first = min(self.pods.values(), key=lambda pod: _by_ordinal(pod.name), default=None)
        self._current = stored or (self.revision_of(first) if first else "")
        """The revision of the pods below the partition."""
        self._claim_templates = self._inferred_claims(first) if first and not self.owner else ()
        self._numbers = count()
        self._lowest = self._highest = 0
        self._want(sorted((pod.name for pod in self.pods.values()), key=_by_ordinal))

    @property
    def spec(self) -> WorkloadSpec:
        return self.owner.spec if isinstance(self.owner, StatefulSet) else WorkloadSpec()

    @property
    def wanted(self) -> int:
        return len(self._names)

    @property
    def held(self) -> int:
        return self.size if self.spec.update_strategy.type == "OnDelete" else self.partition

    @property
    def partition(self) -> int:
        return self.spec.update_strategy.rolling_update.partition

    @property
    def is_ordered(self) -> bool:
        return self.spec.pod_management_policy != "Parallel"

    def is_under_way(self) -> bool:
        unfinished = self._current not in ("", self.target) and not self.held
        return super().is_under_way() or unfinished

    def known_owner(self) -> Owner:
        if self.owner is None and self._names:
            first = self._names[0].rpartition("-")[2]
            owner, ordinals = (
                super().known_owner(),
                Ordinals(int(first) if first.isdecimal() else 0),
            )
            self.owner = replace(owner, spec=replace(owner.spec, ordinals=ordinals))
        return super().known_owner()

    def follow(self) -> None:
        super().follow()
        start = self.spec.ordinals.start
        self._want([f"{self.key.name}-{start + number}" for number in range(self.spec.replicas)])

    def add_replica(self) -> Pod | None:
        names = (f"{self.key.name}-{self.spec.ordinals.start + number}" for number in self._numbers)
        name = next(name for name in names if name not in self._places)
        self._names.append(name)
        return self._add(self.wanted - 1)

    def observe(self, key: str, pod: Pod | None) -> bool:
        if (place := self._places.get(key.partition("/")[2])) is not None:
            self._lowest, self._highest = min(self._lowest, place), max(self._highest, place)
            if pod is None or pod.finished:
                self._missing.add(place)
        return super().observe(key, pod)

    def sync(self) -> bool:
        self.refusal = ""
        if self._fill() and self._condemn() and self.rolls:
            self._update()
        return False

    def waits_for(self) -> Pod | None:
        places = (
            range(self._lowest, self.wanted) if self.is_ordered else range(self._highest, -1, -1)
        )
        pods = map(self._member, places)
        return next((pod for pod in pods if pod and not self.is_ready(pod)), None)

    def holdup(self) -> str:
        pod = self.waits_for()
        if pod is None or self.refusal:
            return super().holdup()
        return f"its StatefulSet waits until {pod.name} is {'gone' if pod.terminating else 'Ready'}"

    def would_update(self, pod: Pod) -> bool:
        """Whether deleting it would bring a pod of the wanted revision."""
        return self._revision_at(pod.name) == self.target

    def _revision_at(self, name: str) -> str:
        ordinal = name.rpartition("-")[2]
        below = ordinal.isdecimal() and int(ordinal) - self.spec.ordinals.start < self.partition
        return self._current if below and self._current else self.target

    def _want(self, names: list[str]) -> None:
        self._names = names
        self._places = {name: place for place, name in enumerate(names)}
        self._missing = {place for place in range(len(names)) if self._member(place) is None}
        self._surplus = sorted(
            (key for key, pod in self.pods.items() if pod.name not in self._places), key=_by_ordinal
        )
        # Every pod below the one is Ready, and every pod above the other is also updated.
        self._lowest, self._highest = 0, len(names) - 1

    def _member(self, place: int) -> Pod | None:
        return self.pods.get(f"{self.key.namespace}/{self._names[place]}")

    def _fill(self) -> bool:
        """Creates missing pods. False if it must wait."""
        if not self.is_ordered:
            return all(map(self._add, sorted(self._missing)))
        while self._lowest < self.wanted:
            pod = self._member(self._lowest)
            if pod is None:
                self._add(self._lowest)
            if pod is None or not self.is_ready(pod):
                return False
            self._lowest += 1
        return True

    def _condemn(self) -> bool:
        """Deletes surplus pods, from the highest ordinal down. False if it must wait."""
        self._surplus = [key for key in self._surplus if key in self.pods]
        pods = [self.pods[key] for key in self._surplus]
        if not (self.is_ordered and pods):
            for pod in pods:
                self.api.terminate(pod)
            return True
        first_unready = next((pod for pod in pods if not self.is_ready(pod)), None)
        if self.is_ready(pods[-1]) or pods[-1] is first_unready:
            self.api.terminate(pods[-1])
        return False

    def _update(self) -> None:
        while self.spec.update_strategy.type != "OnDelete" and self._highest >= self.partition:
            pod = self._member(self._highest)
            if pod and not pod.terminating and self.revision_of(pod) != self.target:
                self.vacancies.append(pod)
                self.api.terminate(pod)
                return
            if pod is None or not self.is_ready(pod):
                return
            self._highest -= 1

    def _add(self, place: int) -> Pod | None:
        name, namespace = self._names[place], self.key.namespace
        if ended := self.api.state.objects.get(Pod, name, namespace):
            self.api.remove(ended)
        revision = self._revision_at(name)
        old = next((pod for pod in self.vacancies if pod.name == name), None)
        if old is None and (old := self.api.removed.get(f"{namespace}/{name}")):
            self.vacancies.append(old)
        if created := self.add_pod(revision, old, name):
            self._missing.discard(place)
        return created

    def _name(self, pod: Pod, hint: str) -> str:
        return hint

    def _known_target(self) -> str | None:
        stored = isinstance(self.owner, StatefulSet) and self.owner.status.update_revision
        return stored or super()._known_target()

    def _store(self, owner: Owner) -> None:
        assert isinstance(owner, StatefulSet)
        status = replace(owner.status, current_revision=self._current, update_revision=self.target)
        super()._store(replace(owner, status=status))

    def _finished(self, pod: Pod, hint: str) -> Pod:
        """Adds the ordinal's labels and its PVCs, which outlive the pod."""
        api, templates = self.api, self.spec.volume_claim_templates or self._claim_templates
        own = {each.metadata.name: each for each in templates}
        volumes = [volume for volume in pod.spec.volumes if volume.name not in own]
        for name, template in own.items():
            meta = replace(template.metadata, name=f"{name}-{hint}", namespace=pod.namespace)
            existed = f"{pod.namespace}/{hint}" in api.before.objects.of(Pod)
            exists = api.state.objects.get(PersistentVolumeClaim, meta.name, pod.namespace)
            if existed and (what := self._unread_storage(exists)):
                why = f"the input lacks its {what}, which may tie it to some nodes"
                api.doubt(str(self.key), why)
                continue
            if not exists:
                claim = PersistentVolumeClaim(meta, template.spec)
                api.add_claim(admission_of(api.state).admit_pvc(claim))
            # A copy of the same pod has lost the volumes that the input does not describe.
            if not (exists and pod.name == hint) or any(v.name == name for v in pod.spec.volumes):
                volumes.append(
                    Volume(name=name, persistent_volume_claim=PVCVolumeSource(meta.name))
                )
        labels = pod.metadata.labels | {
            "statefulset.kubernetes.io/pod-name": hint,
            "apps.kubernetes.io/pod-index": hint.rpartition("-")[2],
        }
        return Pod(replace(pod.metadata, labels=labels), replace(pod.spec, volumes=tuple(volumes)))

    def _unread_storage(self, claim: PersistentVolumeClaim | None) -> str:
        objects = self.api.before.objects
        if claim is None:
            return "" if objects.of(PersistentVolumeClaim) else "PVCs"
        bound = claim.spec.volume_name and claim.key in objects.of(PersistentVolumeClaim)
        made = claim.spec.volume_name in self.api.state.objects.of(PersistentVolume)
        return "volumes" if bound and not (made or objects.of(PersistentVolume)) else ""

    def _inferred_claims(self, pod: Pod) -> tuple[PVCTemplate, ...]:
        """For a StatefulSet that the input lacks, from a pod's own PVCs."""
        return tuple(
            PVCTemplate(ObjectMeta(volume.name), replace(claim.spec, volume_name=""))
            for volume in pod.spec.volumes
            if volume.persistent_volume_claim
            if (name := pod.claim_name(volume)) == f"{volume.name}-{pod.name}"
            if (claim := self.api.state.objects.get(PersistentVolumeClaim, name, pod.namespace))
        )
