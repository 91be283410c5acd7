"""The CustomResourceDefinitions that deploy/ ships, and bare ones for Karpenter's kinds."""

from functools import partial

import yaml

from tests.support.cluster.api import url_of
from tests.support.cluster.kubelet import unless
from tests.support.cluster.rbac import DEPLOY
from tests.support.manifests import manifest
from tests.support.waiting import eventually

_EXTENSIONS = "apiextensions.k8s.io/v1"


def define_add_ons(api, path=DEPLOY / "crds.yaml"):
    _define(api, yaml.safe_load_all(path.read_text()))


def define_karpenter(api, *versions):
    """They take any fields. The first version is the one that is stored."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    shape = {"schema": schema, "subresources": {"status": {}}}
    served = [
        {"name": name, "served": True, "storage": not index} | shape
        for index, name in enumerate(versions or ["v1"])
    ]
    definitions = []
    for kind in ("NodePool", "NodeClaim"):
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        spec = {"group": "karpenter.sh", "scope": "Cluster", "names": names, "versions": served}
        name = f"{names['plural']}.karpenter.sh"
        definitions.append(manifest(_EXTENSIONS, "CustomResourceDefinition", name, spec=spec))
    _define(api, definitions)
    return definitions


def _define(api, definitions):
    """Returns once their objects are served, which is later than their conditions say."""

    def is_served(url):
        with unless(404):
            return api.call("GET", url)

    for definition in definitions:
        api.call("POST", f"{url_of(definition, named=False)}?fieldValidation=Strict", definition)
        spec = definition["spec"]
        url = f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
        eventually(partial(is_served, url))
