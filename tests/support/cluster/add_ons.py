"""The CustomResourceDefinitions that deploy/ ships."""

from functools import partial

import yaml

from tests.support.cluster.api import url_of
from tests.support.cluster.kubelet import unless
from tests.support.cluster.rbac import DEPLOY
from tests.support.waiting import eventually


def define_add_ons(api, path=DEPLOY / "crds.yaml"):
    """Returns once their objects are served, which is later than their conditions say."""

    def is_served(url):
        with unless(404):
            return api.call("GET", url)

    for definition in yaml.safe_load_all(path.read_text()):
        api.call("POST", f"{url_of(definition, named=False)}?fieldValidation=Strict", definition)
        spec = definition["spec"]
        url = f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
        eventually(partial(is_served, url))
