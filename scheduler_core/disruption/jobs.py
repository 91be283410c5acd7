"""Whether evicting a pod would fail its Job, by backoffLimit and podFailurePolicy."""

from collections.abc import Iterable

from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import Job, OnPodCondition, PodFailureRule
from scheduler_core.state import ClusterState

_DEFAULT_BACKOFF_LIMIT = 6
INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"
# A container that is stopped ends by SIGKILL or SIGTERM.
_EXIT_CODES = (137, 143)
_ENDINGS = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")
_EVICTED = (OnPodCondition("DisruptionTarget", "True"), OnPodCondition("Ready", "False"))


def belongs_to_a_job(pod: Pod) -> bool:
    """Whether a batch/v1 Job controls the pod. Volcano and others also have a kind called Job."""
    owner = pod.metadata.controller
    return owner is not None and owner.kind == "Job" and owner.api_version in ("", Job.api_version)


def job_of(pod: Pod, state: ClusterState) -> Job | None:
    owner = pod.metadata.controller
    job = owner and state.objects.get(Job, owner.name, pod.namespace)
    return job if job and belongs_to_a_job(pod) else None


def has_started(pod: Pod) -> bool:
    """Whether any of its containers may have run. A hand-written pod reports no phase."""
    initializing = any(not status.state.waiting for status in pod.status.init_container_statuses)
    return bool(pod.spec.node_name) and (pod.status.phase != "Pending" or initializing)


def has_ended(job: Job) -> bool:
    return any(c.type in _ENDINGS and c.status == "True" for c in job.status.conditions)


def counts_evictions(job: Job) -> bool:
    return any(_action(job, code) != "Ignore" for code in _EXIT_CODES)


def index_failures(pod: Pod) -> int:
    """How often its index has failed. A count that cannot be read is taken to be the worst."""
    text = pod.metadata.annotations.get(INDEX_FAILURES, "0")
    return int(text) if text.isdecimal() and len(text) < 10 else 2**31


def why_job_fails(pod: Pod, state: ClusterState, others: Iterable[Pod] = ()) -> str | None:
    """Why evicting the pod and `others` fails its Job. Empty if it does not, None if unknown."""
    job = job_of(pod, state)
    if job is None:
        return None
    spec, actions = job.spec, {_action(job, code) for code in _EXIT_CODES}
    if actions & {"FailJob", "FailIndex"}:
        return f"the Job {job.name} would fail, by its podFailurePolicy"
    if not counts_evictions(job):
        return ""
    if (limit := spec.backoff_limit_per_index) is not None and index_failures(pod) >= limit:
        return f"the Job {job.name} would fail, as its backoffLimitPerIndex is {limit:,}"
    if (limit := spec.backoff_limit) is None:
        if spec.backoff_limit_per_index is not None:
            return ""
        # An API server fills the limit in, so this Job comes from a snapshot that dropped it.
        if job.metadata.served:
            return None
        limit = _DEFAULT_BACKOFF_LIMIT
    evicted = {pod.key, *(other.key for other in others if job_of(other, state) is job)}
    failed = job.status.failed + len(job.status.uncounted_terminated_pods.failed)
    if failed + len(evicted) > limit:
        return f"the Job {job.name} would fail, as its backoffLimit is {limit:,}"
    return ""


def _action(job: Job, exit_code: int) -> str:
    rules = job.spec.pod_failure_policy.rules
    return next((rule.action for rule in rules if _matches(rule, exit_code)), "Count")


def _matches(rule: PodFailureRule, exit_code: int) -> bool:
    if codes := rule.on_exit_codes:
        return (exit_code in codes.values) == (codes.operator == "In")
    return any(condition in _EVICTED for condition in rule.on_pod_conditions)
