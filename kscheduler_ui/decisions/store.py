"""Writing decisions to the store, and reading them back."""

import hashlib

import msgspec
from django.db.models import QuerySet

from kscheduler_ui.clusters.models import Cluster, Configuration
from kscheduler_ui.decisions.models import NodeList, StoredDecision
from scheduler_core.explain import Context, Explanation
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.trace import decode_trace, encode_trace
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import workload_of


def add_decision(
    cluster: Cluster, configuration: Configuration, pod: Pod, decision: Decision, context: Context
) -> None:
    last = attempts_of(cluster, pod.key).first()
    way = (pod.metadata.uid, decision.outcome, decision.message)
    if last and not decision.node and (last.uid, last.outcome, last.message) == way:
        last.attempts, last.last_time = last.attempts + 1, decision.time
        last.save(update_fields=["attempts", "last_time"])
        return
    cluster.last_decision += 1
    cluster.save(update_fields=["last_decision"])
    digest = hashlib.sha256(msgspec.json.encode(decision.nodes)).hexdigest()
    node_list, _ = NodeList.objects.get_or_create(
        cluster=cluster, sha256=digest, defaults={"names": decision.nodes}
    )
    StoredDecision.objects.create(
        cluster=cluster,
        number=cluster.last_decision,
        configuration=configuration,
        node_list=node_list,
        revision=decision.moment.revision,
        time=decision.time,
        last_time=decision.time,
        namespace=pod.namespace,
        name=pod.name,
        uid=pod.metadata.uid,
        workload="/".join(workload_of(pod)),
        scheduler=pod.scheduler_name,
        basis=context.basis,
        outcome=decision.outcome,
        node=context.bound_to or "",
        message=decision.message,
        context=msgspec.to_builtins(context),
        trace=encode_trace(decision),
    )


def attempts_of(cluster: Cluster, pod_key: str) -> QuerySet[StoredDecision]:
    """The newest first, those of earlier pods of the same name included."""
    namespace, _, name = pod_key.partition("/")
    found = StoredDecision.objects.filter(cluster=cluster, namespace=namespace, name=name)
    return found.defer("trace", "context").order_by("-number")


def explanation_of(stored: StoredDecision) -> Explanation:
    """From the stored columns alone. Raises InputError."""
    decision = decode_trace(bytes(stored.trace), tuple(stored.node_list.names))
    return Explanation(decision, msgspec.convert(stored.context, Context))
