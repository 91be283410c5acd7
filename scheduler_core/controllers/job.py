"""The Job controller: parallelism and completions, and the failures that an eviction counts as."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler_core.controllers import new_pods
from scheduler_core.controllers.controller import workload_pods
from scheduler_core.controllers.replicaset import ReplicaSetController
from scheduler_core.controllers.workload import age, by_controller
from scheduler_core.disruption import jobs
from scheduler_core.model.meta import Condition, Labels, annotated
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import Job, WorkloadKey


class JobController(ReplicaSetController):
    """Its pods never end by themselves here, so a Job is judged by those that it runs at once."""

    @property
    def job(self) -> Job | None:
        return self.owner if isinstance(self.owner, Job) else None

    @property
    def wanted(self) -> int:
        job = self.job
        if self.failure:
            return 0
        if job is None or not self.rolls:
            return self.size + len(self.vacancies)
        if job.spec.suspend or jobs.has_ended(job):
            return 0
        done, parallelism = job.status.succeeded, job.spec.parallelism
        if job.spec.completions is None:
            return min(self.size + len(self.vacancies), parallelism) if done else parallelism
        return max(min(parallelism, job.spec.completions - done), 0)

    def disrupted(self, pod: Pod) -> None:
        super().disrupted(pod)
        job, why = self.job, jobs.why_job_fails(pod, self.api.state)
        if job is None or why is None:
            why = "an eviction may fail it, and the input lacks its backoffLimit"
            self.api.doubt(str(self.key), why)
        elif jobs.counts_evictions(job) and not self.failure:
            ended = (Condition("Failed", "True"),) * bool(why)
            status = replace(job.status, failed=job.status.failed + 1, conditions=ended)
            self.owner, self.failure = replace(job, status=status), why
            self.api.put(self.owner)

    def sync(self) -> bool:
        if self.failure:
            self._end_pods()
            return False
        job = self.job
        policy = job and job.spec.pod_replacement_policy
        waits = policy == "Failed" or (job and not policy and job.spec.pod_failure_policy.rules)
        if waits and self.size < self.wanted:
            self.refusal = ""
            self._grow(self.target, self.wanted - len(self.pods))
            return False
        return super().sync()

    def start_over(self, job: Job) -> None:
        """Deletes the Job's pods, and runs it anew."""
        self._end_pods()
        self.failure, self.is_inferred = "", False
        self.update(job, revised=True)

    def finish(self) -> None:
        """Its pods succeed."""
        assert self.job
        done = replace(self.job.status, conditions=(Condition("Complete", "True"),))
        self.owner = replace(self.job, status=done)
        self.api.put(self.owner)
        for key in list(self.states):
            self.api.finish(self.pods[key])

    def _end_pods(self) -> None:
        for key in list(self.states):
            self.vacancies.append(self.pods[key])
            self.api.terminate(self.pods[key])

    def unreplaced(self) -> list[Pod]:
        return self.vacancies if self.failure else super().unreplaced()

    def successor(self, pod: Pod) -> Pod:
        fresh, job = new_pods.copy_of(self.api, pod), self.job
        if job and job.spec.backoff_limit_per_index is not None and jobs.counts_evictions(job):
            return annotated(fresh, jobs.INDEX_FAILURES, str(jobs.index_failures(pod) + 1))
        return fresh

    def _own_labels(self, revision: str) -> Labels:
        uid = (self.owner and self.owner.metadata.uid) or f"what-if-{self.key.name}"
        own = {"job-name": self.key.name, "controller-uid": uid}
        prefixed = {f"batch.kubernetes.io/{key}": value for key, value in own.items()}
        return own | prefixed | super()._own_labels(revision)

    def _sibling(self) -> new_pods.Sibling | None:
        return super()._sibling() or next(self._of_earlier_runs(), None)

    def _of_earlier_runs(self) -> Iterator[new_pods.Sibling]:
        """The pods of the Job that it replaces, or of its CronJob's other Jobs."""
        state = self.api.before
        parents = list(by_controller(self.owner)) if self.owner else []
        earlier = [
            j for key in parents for j in state.objects.index(Job, by_controller)[key].values()
        ]
        earlier += filter(None, [state.objects.get(Job, self.key.name, self.key.namespace)])
        for job in sorted(earlier, key=age, reverse=True):
            for pod in workload_pods(state, *WorkloadKey(job.namespace, job.kind, job.name)):
                yield new_pods.Sibling(pod, job.spec.template)
