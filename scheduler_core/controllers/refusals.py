"""Why the API server refuses a pod, in plain words."""

import re
from typing import NamedTuple

_EXCEEDED = re.compile(r"exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)")


class ExceededQuota(NamedTuple):
    """Each amount is by resource, and only for the resources that are short."""

    name: str
    requested: dict[str, str]
    used: dict[str, str]
    limited: dict[str, str]

    @property
    def amounts(self) -> str:
        return "; ".join(
            f"{name}: {self.used[name]} of {self.limited[name]} used, needs {amount}"
            for name, amount in self.requested.items()
        )

    def __str__(self) -> str:
        return f"the ResourceQuota {self.name} has no room ({self.amounts})"


def exceeded_quota(refusal: str) -> ExceededQuota | None:
    if not (found := _EXCEEDED.search(refusal)):
        return None
    name, *parts = found.groups()
    amounts = (dict(pair.partition("=")[::2] for pair in part.split(",")) for part in parts)
    return ExceededQuota(name, *amounts)


def refusal_text(refusal: str, of: str = "its pods") -> str:
    """As a clause. `refusal` is the API server's own message."""
    return str(exceeded_quota(refusal) or f"the API server refuses {of}: {refusal}")
