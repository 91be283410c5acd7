"""API Priority and Fairness: an API server that serves few of somebody's requests at once."""

from tests.support.waiting import eventually

FLOW_CONTROL = "/apis/flowcontrol.apiserver.k8s.io/v1"


def limit_seats(api, rules, *, shares=0, queue=False):
    """Gives the requests that match a FlowSchema's `rules` a level that borrows no seats.

    A level with no shares still serves one request at a time. Without a queue it refuses the rest.
    """
    response = {"type": "Queue", "queuing": {}} if queue else {"type": "Reject"}
    seats = {"nominalConcurrencyShares": shares, "borrowingLimitPercent": 0}
    level = {"type": "Limited", "limited": seats | {"limitResponse": response}}
    named = {"name": "narrow"}
    schema = {"priorityLevelConfiguration": named, "matchingPrecedence": 2, "rules": rules}
    for plural, spec in (("prioritylevelconfigurations", level), ("flowschemas", schema)):
        api.call("POST", f"{FLOW_CONTROL}/{plural}", {"metadata": named, "spec": spec})
    eventually(lambda: api.call("GET", f"{FLOW_CONTROL}/flowschemas/narrow")["status"])
