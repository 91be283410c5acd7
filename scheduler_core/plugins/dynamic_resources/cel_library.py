"""The CEL library, without the interactive shell that takes nine tenths of its import time."""

import sys
from types import ModuleType

_SHELL = "cel.cli"
_stand_in = ModuleType(_SHELL)

sys.modules.setdefault(_SHELL, _stand_in)
try:
    import cel
    from cel import Context, OptionalValue, Program, compile, stdlib
finally:
    if sys.modules[_SHELL] is _stand_in:
        del sys.modules[_SHELL]

# Whoever else wants the shell can still import it.
if vars(cel).get("cli") is _stand_in:
    del vars(cel)["cli"]

__all__ = ["Context", "OptionalValue", "Program", "compile", "stdlib"]
