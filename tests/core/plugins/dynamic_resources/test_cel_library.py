import subprocess
import sys

SCRIPT = """
import sys
from importlib.util import find_spec
from scheduler_core.plugins.dynamic_resources import cel_library
print(cel_library.compile("1 + 1").execute(), "cel.cli" in sys.modules, bool(find_spec("cel.cli")))
"""


def test_the_shell_is_not_imported_and_can_still_be_found():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    assert output.split() == ["2", "False", "True"]
