from tests.support.build import node
from tests.support.builders.plugins import ask, cases, scores_of, web

SCALE = "where 23Mi scores 0 and 1000Mi scores 100"
IMAGES = {
    "an untagged image is the latest": (
        "app:latest",
        (
            48,
            "has app:latest (1000Mi, on 1 of 2 nodes); scaled by that share of nodes it counts "
            f"as 500Mi, {SCALE}",
        ),
        (0, "has none of the pod's images"),
    ),
    "names must match to the letter": (
        "registry.test/app:latest",
        (0, "no node lists any of the pod's images"),
        (0, "no node lists any of the pod's images"),
    ),
}


@cases(("listed", "holder", "other"), IMAGES)
def test_the_score_shows_size_and_share(listed, holder, other):
    images = [{"names": [listed], "sizeBytes": 1000 * 2**20}]
    answer = ask(node("n1", status={"images": images}), node("n2"), web())
    assert scores_of(answer, "ImageLocality") == {"n1": holder, "n2": other}
