from tests.support.build import node, pod
from tests.support.builders.plugins import ask, blockers_on, bound, cases, mounting, web


def gce(read_only):
    return [{"name": "d", "gcePersistentDisk": {"pdName": "disk", "readOnly": read_only}}]


EBS = [{"name": "d", "awsElasticBlockStore": {"volumeID": "disk", "readOnly": True}}]
DISKS = {
    "a writer is there": (gce(False), gce(True), "GCE", "for writing"),
    "a reader is there": (gce(True), gce(False), "GCE", "read-only"),
    "EBS is never shared": (EBS, EBS, "EBS", "exclusively"),
}


@cases(("theirs", "ours", "source", "mode"), DISKS)
def test_a_disk_in_use(theirs, ours, source, mode):
    answer = ask(node("n1"), pod("db", on="n1", volumes=theirs), web(volumes=ours))
    detail = f"the {source} disk disk is mounted {mode} on this node by default/db"
    assert blockers_on(answer) == [(f"{source} disk disk already mounted", detail)]


def test_readers_share_a_disk():
    answer = ask(node("n1"), pod("db", on="n1", volumes=gce(True)), web(volumes=gce(True)))
    assert blockers_on(answer) == []


def test_the_holder_of_an_exclusive_claim_is_named_on_every_node():
    pods = pod("db", on="n2", volumes=mounting("data")), web(volumes=mounting("data"))
    answer = ask(node("n1"), node("n2"), *pods, *bound(mode="ReadWriteOncePod"))
    assert blockers_on(answer) == [
        (
            "ReadWriteOncePod claim default/data held by another pod",
            "only one pod may use a ReadWriteOncePod claim, and default/db on n2 uses default/data",
        )
    ]
