from tests.support.build import node, pod
from tests.support.builders.plugins import ask, blockers_on, cases, listening, web
from tests.support.manifests import container

EVERYWHERE = [
    (
        "host port 80/TCP already in use",
        "needs host port 80/TCP, which is held by default/proxy on every address (no hostIP)",
    )
]
INIT = listening()[0] | {"name": "init"}

HOLDERS = {
    "the same port": ({"containers": listening()}, EVERYWHERE),
    "the host's network": (
        {"hostNetwork": True, "containers": [container(ports=[{"containerPort": 80}])]},
        EVERYWHERE,
    ),
    "a sidecar": ({"initContainers": [INIT | {"restartPolicy": "Always"}]}, EVERYWHERE),
    "one address": (
        {"containers": listening(hostIP="192.0.2.1")},
        [(EVERYWHERE[0][0], "needs host port 80/TCP, which is held by default/proxy on 192.0.2.1")],
    ),
    "an init container": ({"initContainers": [INIT]}, []),
    "another protocol": ({"containers": listening(protocol="UDP")}, []),
    "another port": ({"containers": listening(81)}, []),
}


@cases(("holder", "expected"), HOLDERS)
def test_blockers(holder, expected):
    answer = ask(node("n1"), pod("proxy", on="n1", **holder), web(containers=listening()))
    assert blockers_on(answer) == expected
