"""Credentials with exactly the rights that deploy/ grants."""

import contextlib
import json
import secrets
from pathlib import Path

import yaml

from tests.support.cluster.api import Api, ApiError, Object
from tests.support.waiting import eventually

DEPLOY = Path(__file__).parents[3] / "deploy"
ACCOUNT = "/api/v1/namespaces/kscheduler/serviceaccounts/kscheduler"
USER = "system:serviceaccount:kscheduler:kscheduler"


def shipped(mode: str) -> list[Object]:
    return list(yaml.safe_load_all((DEPLOY / f"rbac-{mode}.yaml").read_text()))


def kubeconfig_for(api: Api, mode: str) -> Path:
    """Both modes have one ServiceAccount, so asking for "observe" takes the live rights away."""
    live = {"observe": False, "live": True}[mode]
    for obj in shipped("observe") + (shipped("live") if live else []):
        try:
            api.create(obj)
        except ApiError as error:
            if error.status != 409:
                raise
    for obj in [] if live else shipped("live"):
        with contextlib.suppress(ApiError):
            api.remove(obj)
    # Authorisation reads roles through a cache.
    lease = {"group": "coordination.k8s.io", "resource": "leases", "namespace": "kube-system"}
    eventually(lambda: may(api, verb="list", resource="pods"))
    eventually(lambda: may(api, verb="delete", resource="pods") == live)
    eventually(lambda: may(api, verb="create", **lease) == live)
    return kubeconfig_with(api, {"token": new_token(api)})


def evicting_kubeconfig(api: Api) -> Path:
    """With the rights to observe and to evict."""
    kubeconfig = kubeconfig_for(api, "observe")
    for obj in shipped("evict"):
        with contextlib.suppress(ApiError):
            api.create(obj)
    lease = {"group": "coordination.k8s.io", "resource": "leases", "namespace": "kube-system"}
    eventually(lambda: may(api, verb="create", resource="pods", subresource="eviction"))
    eventually(lambda: may(api, verb="create", **lease))
    return kubeconfig


def new_token(api: Api) -> str:
    return api.call("POST", f"{ACCOUNT}/token", {"spec": {}})["status"]["token"]


def kubeconfig_with(api: Api, user: Object, server: str = "") -> Path:
    config = json.loads(api.kubeconfig().read_text())
    config["users"][0]["user"] = user
    config["clusters"][0]["cluster"]["server"] = server or api.url
    path = api.folder / f"{secrets.token_hex(4)}.kubeconfig"
    path.write_text(json.dumps(config))
    return path


def may(api: Api, user: str = USER, **attributes: str) -> bool:
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    answer = api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
    return answer["status"]["allowed"]


def allow(api: Api, resources: list[str], verbs: list[str], namespace: str = "") -> None:
    """Gives the user `limited` these rights, across the cluster or in one namespace."""
    group, kind = "rbac.authorization.k8s.io", "Role" if namespace else "ClusterRole"
    meta = {"name": secrets.token_hex(4)} | ({"namespace": namespace} if namespace else {})
    common = {"apiVersion": f"{group}/v1", "metadata": meta}
    rules = [{"apiGroups": ["*"], "resources": resources, "verbs": verbs}]
    api.create(common | {"kind": kind, "rules": rules})
    binding = {
        "roleRef": {"apiGroup": group, "kind": kind, "name": meta["name"]},
        "subjects": [{"apiGroup": group, "kind": "User", "name": "limited"}],
    }
    api.create(common | {"kind": f"{kind}Binding"} | binding)
    resource, _, subresource = resources[0].partition("/")
    asked = {"resource": resource, "subresource": subresource, "namespace": namespace}
    eventually(lambda: may(api, "limited", verb=verbs[0], **asked))
