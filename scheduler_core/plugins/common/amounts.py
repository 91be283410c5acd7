"""Amounts of resources in words, for the plugins that speak of whole tenants and gangs."""

from collections.abc import Mapping

from scheduler_core.model.quantity import (
    CPU,
    PODS,
    ResourceList,
    format_amount,
    is_bytes,
    is_gpu,
    to_amount,
)
from scheduler_core.model.requests import Amounts
from scheduler_core.model.text import counted, listed


def amounts_of(resources: ResourceList) -> Amounts:
    return {name: to_amount(name, quantity.milli) for name, quantity in resources.items()}


def so_much(resource: str, amount: int) -> str:
    """`4 GPUs`, `1.5 CPUs`, `8Gi of memory`."""
    if is_gpu(resource) or resource == PODS:
        return counted(amount, "pod" if resource == PODS else "GPU")
    number = format_amount(resource, amount)
    if resource == CPU:
        return f"{number} CPU{'' if number == '1' else 's'}"
    return f"{number} {'of ' if is_bytes(resource) else ''}{resource}"


def in_words(amounts: Mapping[str, int]) -> str:
    return listed(so_much(*pair) for pair in amounts.items())
