"""The part of a scheduler message that can be compared.

A message is compared to the letter, but for the passages below.
"""

import re

NO_VICTIM = r'expected at least one victim pod on node "[^"]*"'
HALF_DISABLED = "its first half is disabled"
CUTS = [
    # The wording of a failed CEL evaluation belongs to the CEL library.
    (r"(CEL runtime error).*", r"\1"),
    # A plugin whose first half is disabled fails. Upstream names a key of its Go state; we say why.
    (r'(error |failed to )?read(ing)? "\w+" from cycleState: not found', HALF_DISABLED),
    (r"its pre(Filter|Score) is disabled in the profile", HALF_DISABLED),
]


def meaningful(message: str) -> str:
    for pattern, kept in CUTS:
        message = re.sub(pattern, kept, message, flags=re.DOTALL)
    # Preemption gathers these errors from parallel workers, in any order.
    in_order = iter(sorted(re.findall(NO_VICTIM, message)))
    return re.sub(NO_VICTIM, lambda _: next(in_order), message)
