"""The part of a scheduler message that can be compared.

A message is compared to the letter, but for the passages below.
"""

import re

NO_VICTIM = r'expected at least one victim pod on node "[^"]*"'
CUTS = [
    # The wording of a failed CEL evaluation belongs to the CEL library.
    (r"(CEL runtime error).*", r"\1"),
    # Which key is missing from the cycle's state is a detail of the Go code.
    (r'(running (?:"\w+" filter plugin|\w+ plugins?(?: "\w+")?)).*cycleState.*', r"\1"),
]


def meaningful(message: str) -> str:
    for pattern, kept in CUTS:
        message = re.sub(pattern, kept, message, flags=re.DOTALL)
    # Preemption gathers these errors from parallel workers, in any order.
    in_order = iter(sorted(re.findall(NO_VICTIM, message)))
    return re.sub(NO_VICTIM, lambda _: next(in_order), message)
