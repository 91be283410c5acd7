from tests.support.build import node, pod
from tests.support.builders.plugins import (
    STORAGE,
    ask,
    blockers_on,
    bound,
    cases,
    csi_node,
    late_class,
    mounting,
    web,
)
from tests.support.manifests import claim, manifest

DB = pod("db", on="n1", volumes=mounting("old"))
ATTACHED = {"attacher": "csi.test", "nodeName": "n1", "source": {"persistentVolumeName": "pv-old"}}
ATTACHMENT = manifest(STORAGE, "VolumeAttachment", "old", spec=ATTACHED)
CLAIMS = [*bound("old"), *bound("data"), claim("new", storageClassName="late"), late_class()]
FULL = "needs 1 more volume of csi.test, and the node has 1 of at most 1"

LIMITS = {
    "a full node": (1, [DB], ["data"], FULL),
    "a volume still to be made": (1, [DB], ["new"], FULL),
    "an attachment in use counts once": (2, [DB, ATTACHMENT], ["data"], None),
    "a leftover attachment": (
        1,
        [ATTACHMENT],
        ["data"],
        f"{FULL}, 1 of them by a VolumeAttachment that no pod there uses",
    ),
    "two at once": (
        2,
        [DB],
        ["data", "new"],
        "needs 2 more volumes of csi.test, and the node has 1 of at most 2",
    ),
    "a volume that is there already": (0, [DB], ["old"], None),
    "no limit": (None, [DB], ["data"], None),
}


@cases(("limit", "others", "claims", "detail"), LIMITS)
def test_blockers(limit, others, claims, detail):
    answer = ask(
        node("n1"), csi_node(limit=limit), *CLAIMS, *others, web(volumes=mounting(*claims))
    )
    caption = "too many attached volumes of csi.test"
    assert blockers_on(answer) == ([(caption, detail)] if detail else [])


EBS, PORTWORX = ("awsElasticBlockStore", "ebs.csi.aws.com"), ("portworxVolume", "pxd.portworx.com")
IN_TREE = {
    "EBS always counts": (*EBS, "", True),
    "Portworx counts once migrated": (*PORTWORX, "kubernetes.io/portworx-volume", True),
    "Portworx does not before": (*PORTWORX, "", False),
}


@cases(("source", "driver", "migrated", "counts"), IN_TREE)
def test_in_tree_disks(source, driver, migrated, counts):
    volumes = [{"name": "d", source: {"volumeID": "vol-1"}}]
    answer = ask(node("n1"), csi_node(driver, 0, migrated), web(volumes=volumes))
    captions = [caption for caption, _ in blockers_on(answer)]
    assert captions == ([f"too many attached volumes of {driver}"] if counts else [])
