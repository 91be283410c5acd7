import pytest

from scheduler_core import InputError
from scheduler_core.history.journal import decode_journal, encode_journal
from scheduler_core.model.pod import Pod
from scheduler_core.state import Delete, Put
from tests.support.build import NOW, node, object_of, pod

ENTRIES = [
    (NOW, Put(object_of(node("n1")))),
    (NOW, Put(object_of(pod("web", requests={"cpu": "250m"})))),
    (NOW, Delete(Pod, "default/web")),
]


def test_changes_come_back_as_they_were():
    assert decode_journal(encode_journal(ENTRIES)) == ENTRIES


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda data: b"KSJ\x02" + data[4:], "version 2: upgrade"),
        (lambda data: data[:-9], "damaged"),
        (lambda data: b"{}", "not a kscheduler journal"),
    ],
)
def test_what_cannot_be_read(spoil, problem):
    with pytest.raises(InputError, match=problem):
        decode_journal(spoil(encode_journal(ENTRIES)))
