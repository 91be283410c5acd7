"""Our defaults and refusals against a real API server's."""

import pytest
from msgspec.structs import replace

from scheduler_core.model.admission import Defaults
from scheduler_core.model.decoding import decode_object
from tests.support.builders.admission import ACCEPTED, CLUSTER, REFUSED
from tests.support.cluster.api import ApiError, url_of


@pytest.fixture(scope="module")
def create(module_api):
    module_api.create_all(CLUSTER)
    return lambda obj: module_api.call("POST", url_of(obj, named=False) + "?dryRun=All", obj)


@pytest.mark.parametrize("name", ACCEPTED)
def test_defaults_equal_the_api_servers(create, name):
    ours = Defaults([decode_object(obj) for obj in CLUSTER]).apply(decode_object(ACCEPTED[name]))
    theirs = decode_object(create(ACCEPTED[name]))

    assert ours.metadata == replace(
        theirs.metadata, uid="", resource_version="", creation_timestamp=None
    )
    part = "status" if ours.kind == "Node" else "spec"
    assert getattr(ours, part, None) == getattr(theirs, part, None)


@pytest.mark.parametrize("name", REFUSED)
def test_the_api_server_refuses_what_we_refuse(create, name):
    with pytest.raises(ApiError) as refusal:
        create(REFUSED[name][0])
    assert refusal.value.status in (403, 422)
