"""Whatever the real API server accepts is read."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler_core.model.decoding import decode_object
from scheduler_core.model.errors import InputError
from tests.cluster.extremes import ORDINARY, as_stored, extremes
from tests.fuzz.uses import use_dump
from tests.support.cluster.add_ons import define_add_ons
from tests.support.manifests import listing


@pytest.fixture(scope="module")
def accepted(module_api):
    define_add_ons(module_api)
    module_api.create_all(ORDINARY)
    tried = extremes()
    with ThreadPoolExecutor(4) as pool:
        stored = pool.map(lambda extreme: as_stored(module_api, extreme), tried)
    found = [(extreme, obj) for extreme, obj in zip(tried, stored, strict=True) if obj]
    assert len(found) > 1000
    return found


def test_every_accepted_object_is_decoded(accepted):
    refused = []
    for extreme, obj in accepted:
        try:
            decode_object(obj)
        except InputError as error:
            refused.append(f"{extreme}: {error.problem}")
    assert refused == []


@pytest.mark.parametrize("every", [12, pytest.param(1, marks=pytest.mark.full)])
def test_a_cluster_with_one_is_stored_explained_drained_and_rebalanced(module_api, accepted, every):
    usual = [module_api.get(obj) for obj in ORDINARY]
    for extreme, obj in accepted[::every]:
        cluster = [*usual[: extreme.index], obj, *usual[extreme.index + 1 :]]
        try:
            assert use_dump(json.dumps(listing(*cluster)).encode())
        except Exception as error:
            error.add_note(str(extreme))
            raise
