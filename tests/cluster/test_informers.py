import threading
from contextlib import ExitStack

import pytest

from scheduler_core.cluster import lister
from scheduler_core.cluster.connection import ApiError, Connection
from scheduler_core.cluster.informers import Informers
from scheduler_core.cluster.reflector import ReflectorOptions
from scheduler_core.cluster.target import Target
from scheduler_core.model.event import Event
from scheduler_core.model.kinds import WATCHED
from scheduler_core.model.pod import Pod
from tests.support.build import node, pod
from tests.support.cluster.api import url_of
from tests.support.cluster.flow_control import limit_seats
from tests.support.cluster.objects import patch
from tests.support.cluster.rbac import USER
from tests.support.manifests import claim, manifest
from tests.support.waiting import eventually, throughout

RBAC = "rbac.authorization.k8s.io"


class Following:
    def __init__(self, connection, options):
        self.informers, self.updates = Informers(connection, options=options), []

    def start(self):
        self.snapshot = self.informers.start(self.updates.append)

    def connected(self):
        return self.informers.health().connected

    def heard(self, count):
        eventually(lambda: len(self.updates) >= count)
        return [
            f"{'late ' * u.late}{'delete' if u.deleted else 'put'} {u.obj.name}"
            for u in self.updates
        ]


@pytest.fixture
def follow(connection):
    with ExitStack() as cleanup:

        def begin(through=connection, *, wait=True, **options):
            following = Following(through, ReflectorOptions(**options))
            cleanup.callback(following.informers.stop)
            following.thread = threading.Thread(target=following.start)
            following.thread.start()
            if wait:
                eventually(lambda: not following.thread.is_alive())
            return following

        yield begin


def labelled(plane, obj, value):
    return patch(plane, obj, metadata={"labels": {"mark": value}})


def grant(plane, name, resources, verbs=("list", "watch"), group=""):
    rules = [{"apiGroups": [group], "resources": resources, "verbs": verbs}]
    plane.create(manifest(f"{RBAC}/v1", "ClusterRole", name, rules=rules))
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    fields = {"roleRef": role, "subjects": [{"kind": "User", "name": "limited"}]}
    return plane.create(manifest(f"{RBAC}/v1", "ClusterRoleBinding", name, **fields))


def test_a_snapshot_in_pages_and_then_each_change(plane, follow):
    pods = plane.create_all([pod(name) for name in "abcde"])
    following = follow(page_size=2)
    assert [each.name for each in following.snapshot.of(Pod)] == list("abcde")
    assert following.snapshot.listed_kinds == {kind.__name__ for kind in WATCHED}
    assert following.connected()
    assert following.informers.health().warnings == ()

    labelled(plane, pods[0], "1")
    plane.create(pod("f"))
    labelled(plane, pods[1], "1")
    plane.remove(pods[1])
    heard = following.heard(5)
    assert heard[:3] == ["put a", "put f", "put b"]
    eventually(lambda: following.heard(0)[-1] == "delete b")


def test_a_change_to_nothing_we_keep_is_dropped_unless_we_write_the_kind(plane, follow):
    made = plane.create_all([node("n1"), pod("a"), claim("data")])
    following = follow()
    for obj in made:
        patch(plane, obj, metadata={"annotations": {"note": "unread"}})
        labelled(plane, obj, "1")
    eventually(lambda: sum("mark" in u.obj.metadata.labels for u in following.updates) == 3)
    assert sorted(following.heard(4)) == ["put a", "put data", "put data", "put n1"]


NOT_SERVED = {"DeviceTaintRule", "ElasticQuota", "NodeClaim", "NodePool", "PodGroup"}


def test_only_some_events_are_kept_and_the_commonest_are_never_sent(plane, follow, connection):
    following = follow()
    about = {"kind": "Pod", "namespace": "default", "name": "a"}
    for reason in ("Pulled", "Rare", "FailedScheduling"):
        plane.create(manifest("v1", "Event", reason.lower(), reason=reason, involvedObject=about))
    assert following.heard(1) == ["put failedscheduling"]
    events = lister.Lister(connection, Event)
    sent = connection.request("GET", events.path(), events.selector)
    assert b"Rare" in sent
    assert b"Pulled" not in sent


def test_a_routine_time_out_goes_unnoticed(plane, follow):
    following = follow(watch_seconds=(1, 1))
    before = following.informers.health().heard_at
    throughout(following.connected, 2.5)
    plane.create(pod("a"))
    assert following.heard(1) == ["put a"]
    assert following.informers.health().heard_at > before


def test_a_dropped_connection_is_resumed_where_it_was(plane, follow, relay):
    following = follow()
    relay.blocked = True
    relay.cut()
    eventually(lambda: not following.connected())
    assert relay.url in (problem := following.informers.health().problem)
    assert "invalid literal" not in problem
    labelled(plane, plane.create(pod("a")), "1")
    relay.blocked = False
    assert following.heard(2) == ["put a", "put a"]
    eventually(following.connected)


def test_a_silent_connection_is_given_up(plane, follow, relay):
    following = follow(watch_seconds=(1, 1), silence_margin_seconds=1)
    relay.spoil("silent")
    plane.create(pod("a"))
    eventually(lambda: not following.connected())
    assert following.heard(1) == ["put a"]
    eventually(following.connected)


def test_what_was_missed_over_a_restart_arrives_late(plane, follow, relay):
    names = ("same", "changed", "gone", "replaced")
    _, changed, gone, replaced = plane.create_all([pod(name) for name in names])
    following = follow()
    relay.blocked = True
    relay.cut()
    labelled(plane, changed, "1")
    plane.remove(gone)
    plane.remove(replaced)
    successor = plane.create(pod("replaced"))
    plane.stop_apiserver()
    assert not following.connected()
    # The new server remembers no history, so it answers the watch with 410 Gone.
    relay.blocked = False
    plane.start_apiserver()

    eventually(following.connected)
    assert following.heard(4) == [
        "late delete gone",
        "late put changed",
        "late delete replaced",
        "late put replaced",
    ]
    uids = [update.obj.metadata.uid for update in following.updates[2:]]
    assert uids == [replaced["metadata"]["uid"], successor["metadata"]["uid"]]
    assert following.informers.health().warnings == ()


def test_a_gateway_that_answers_404_to_everything_has_nothing_forgotten(
    plane, follow, relay, connection, monkeypatch
):
    plane.create(pod("a"))
    following = follow(refusal_grace_seconds=0, unserved_seconds=0, max_refused_retry_seconds=0.1)
    lists = []

    def lost(*words, **_):
        lists.extend(word for word in words[:2] if word == "/api/v1/pods")
        raise ApiError(404, "default backend")

    with monkeypatch.context() as patched:
        patched.setattr(connection, "request", lost)
        patched.setattr(connection, "stream", lost)
        relay.cut()
        eventually(lambda: len(lists) > 3)
    assert not [each for each in following.updates if each.deleted and each.obj.kind == "Pod"]


def test_a_kind_that_is_not_served_is_not_called_forbidden(plane, follow):
    grant(plane, "core", ["*"])
    binding = grant(plane, "add-ons", ["*"], group="scheduling.x-k8s.io")
    with Connection(Target(str(plane.kubeconfig("limited")))) as limited:
        following = follow(limited, max_refused_retry_seconds=0.1, refusal_grace_seconds=0)

        def warned():
            return "podgroups" in " ".join(following.informers.health().warnings)

        eventually(lambda: not warned())
        plane.remove(binding)
        throughout(lambda: not warned(), 2)


def test_refresh_does_not_rely_on_the_watch(plane, follow, relay, connection):
    following, seen = follow(), []
    relay.spoil("silent")
    plane.create(pod("a", on="n1"))
    connection.close()
    following.informers.refresh(lambda: seen.append(following.heard(0)))
    assert eventually(lambda: seen) == [["late put a"]]


def test_a_server_that_sheds_load_is_waited_for(plane, follow, monkeypatch):
    anything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": True}
    rule = {"subjects": [{"kind": "User", "user": {"name": USER}}], "resourceRules": [anything]}
    limit_seats(plane, [rule])
    refusals = []

    def no_pause(seconds, guard):
        refusals.append(seconds)

    # The level serves one request at a time. With no pauses, the retries run out too.
    monkeypatch.setattr("scheduler_core.cluster.connection.pause", no_pause)
    following = follow()
    eventually(following.connected)
    assert following.snapshot.listed_kinds == {kind.__name__ for kind in WATCHED}
    assert min(refusals) >= 1


def test_forbidden_kinds_are_a_warning_and_are_tried_again(plane, follow):
    plane.create(claim("data"))
    following = follow(
        Connection(Target(str(plane.kubeconfig("limited")))),
        wait=False,
        watch_seconds=(2, 2),
        max_refused_retry_seconds=1,
        refusal_grace_seconds=0.5,
    )
    eventually(lambda: "neither nodes nor" in following.informers.health().problem)
    basics = grant(plane, "basics", ["nodes", "pods"])
    following.thread.join()
    assert following.snapshot.listed_kinds == {"Node", "Pod", *NOT_SERVED}
    assert following.connected()
    assert "persistentvolumeclaims" in following.snapshot.warnings[0]

    grant(plane, "claims", ["persistentvolumeclaims"], ["list"])
    assert following.heard(1)[0] == "late put data"
    unwatched = "You may not watch persistentvolumeclaims, so their changes arrive late."
    eventually(lambda: unwatched in following.informers.health().warnings)

    plane.remove(basics)
    eventually(lambda: "list nodes, pods," in following.informers.health().warnings[0])
    assert not following.connected()


def test_an_unreadable_object_is_a_warning_until_it_is_mended(plane, follow, monkeypatch):
    # We read all that this API server accepts, so the fault is put into what it sends.
    decode = lister.decode_json
    monkeypatch.setattr(
        lister,
        "decode_json",
        lambda raw, *rest, **named: decode(bytes(raw).replace(b'"-1"', b"[]"), *rest, **named),
    )

    def limits(name, most):
        spec = {"limits": [{"type": "Container", "max": {"cpu": most}}]}
        return manifest("v1", "LimitRange", name, {"namespace": "kube-public"}, spec=spec)

    listed = plane.create(limits("listed", "-1"))
    following = follow()
    (warning,) = following.informers.health().warnings
    assert warning.startswith("Cannot read LimitRange kube-public/listed: spec.limits[0]")
    watched = plane.create(limits("watched", "-1"))
    eventually(lambda: following.informers.health().warnings[0].endswith("(and 1 more)."))
    plane.remove(listed)
    patch(plane, watched, spec=limits("watched", "1")["spec"])
    eventually(lambda: following.informers.health().warnings == ())
    assert "put watched" in following.heard(len(following.updates))


def test_stop_ends_a_start_that_cannot_connect(follow, relay):
    relay.blocked = True
    following = follow(wait=False)
    eventually(lambda: "Cannot read the cluster" in following.informers.health().problem)
    following.informers.stop()
    following.thread.join()
    assert following.snapshot is None


def test_the_status_of_an_hpa_is_no_change(plane, follow):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 5}
    hpa = plane.create(manifest("autoscaling/v1", "HorizontalPodAutoscaler", "web", spec=spec))
    following = follow()
    for load in (10, 20):
        status = {"currentCPUUtilizationPercentage": load, "desiredReplicas": load // 10}
        plane.call("PATCH", url_of(hpa) + "/status", {"status": status})
    patch(plane, hpa, spec={"minReplicas": 2})
    following.heard(1)
    assert [update.obj.spec.min_replicas for update in following.updates] == [2]
