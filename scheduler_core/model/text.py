"""Helpers that format counts, lists, amounts and durations for messages."""

from collections.abc import Iterable, Mapping, Sequence

from scheduler_core.model.node import BETA_ZONE, HOSTNAME, REGION, ZONE
from scheduler_core.model.quantity import CPU, PODS, format_amount, is_bytes, is_gpu

_PLACES = {HOSTNAME: "node", ZONE: "zone", BETA_ZONE: "zone", REGION: "region"}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[object], most: int = 3, joint: str = "and") -> str:
    """`a, b and c`, or `a, b, c and 4 more`."""
    words = [str(item) for item in items]
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {joint} {words[-1]}"


def as_sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def money(amount: float) -> str:
    """Formats a price, with no currency. An hour of a small node can cost less than a cent."""
    return f"{amount:,.6f}".rstrip("0").rstrip(".")


def error_list(errors: Sequence[str]) -> str:
    """One or more errors, joined as Kubernetes joins them."""
    return errors[0] if len(errors) == 1 else f"[{', '.join(errors)}]"


def place_word(topology_key: str) -> str:
    """What to call one domain of a topology label."""
    return _PLACES.get(topology_key, topology_key)


def place_text(topology_key: str, domain: str | None) -> str:
    return "on this node" if topology_key == HOSTNAME else f"in {place_word(topology_key)} {domain}"


_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def time_unit(seconds: float) -> tuple[str, int]:
    return next((unit for unit in _TIME_UNITS if seconds >= 2 * unit[1]), _TIME_UNITS[-1])


def span_text(seconds: float) -> str:
    unit, length = time_unit(seconds)
    return f"{seconds / length:,.1f}".removesuffix(".0") + f" {unit}"


def amount_text(resource: str, amount: int) -> str:
    """`4 GPUs`, `1.5 CPUs`, `8Gi of memory`."""
    if is_gpu(resource) or resource == PODS:
        return counted(amount, "pod" if resource == PODS else "GPU")
    number = format_amount(resource, amount)
    if resource == CPU:
        return f"{number} CPU{'' if number == '1' else 's'}"
    return f"{number} {'of ' if is_bytes(resource) else ''}{resource}"


def amounts_text(amounts: Mapping[str, int]) -> str:
    return listed(amount_text(*pair) for pair in amounts.items())
