import pytest

from scheduler_core import InputError
from scheduler_core.analysis.usage.rollup import decode_rollup
from scheduler_core.framework.trace import decode_trace
from scheduler_core.history.journal import decode_journal
from scheduler_core.history.range_file import read_range


@pytest.fixture(params=[b"KST", b"KSJ", b"KSU", b"KSR"])
def magic(request):
    return request.param


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "is not a kscheduler"),
        (b"KSX\x01body", "is not a kscheduler"),
        (b"%s", "is damaged"),
        (b"%s\x02body", "has format version 2: upgrade kscheduler"),
        (b"%s\x01body", "is damaged"),
    ],
)
def test_every_format_checks_its_header_and_body(magic, data, problem, tmp_path):
    data = data.replace(b"%s", magic)
    (file := tmp_path / "saved.ksr").write_bytes(data)
    decode = {
        b"KST": lambda: decode_trace(data, ()),
        b"KSJ": lambda: decode_journal(data),
        b"KSU": lambda: decode_rollup(data),
        b"KSR": lambda: read_range(str(file)),
    }
    with pytest.raises(InputError, match=problem):
        decode[magic]()
