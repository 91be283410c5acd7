"""The checks of Karpenter's NodePool CRD, on the fields that kscheduler reads."""

import re

from scheduler_core.model.karpenter import (
    CAPACITY_TYPE,
    Budget,
    Disruption,
    NodePool,
    NodeRequirement,
)
from scheduler_core.model.node import HOSTNAME
from scheduler_core.model.selectors import Requirement, label_integer
from scheduler_core.model.validation import FieldErrors

_SPAN = re.compile(r"([0-9]+[smh])+|Never")
_BUDGET_NODES = re.compile(r"(100|[0-9]{1,2})%|[0-9]+")
_BUDGET_SPAN = re.compile(r"([0-9]+[hm]|[0-9]+h[0-9]+m)(0s)?")
_POLICIES = "WhenEmpty", "WhenEmptyOrUnderutilized"
_REASONS = "Underutilized", "Empty", "Drifted"
_NOT_A_SPAN = "must be Never, or a span in hours, minutes and seconds, such as 720h or 1m30s"


def validate_node_pool(pool: NodePool) -> FieldErrors:
    spec, template = pool.spec, pool.spec.template
    if spec.weight > 100:
        yield "spec.weight", "must be from 1 to 100"
    if spec.replicas is not None and (spec.weight or spec.limits.keys() - {"nodes"}):
        yield "spec.replicas", "makes the pool static, which allows no weight and only limits.nodes"
    for key, value in template.metadata.labels.items():
        if problem := _key_problem(key) or Requirement(key, "In", (value,)).parse_error:
            yield f"spec.template.metadata.labels.{key}", problem
    for index, rule in enumerate(template.spec.requirements):
        if problem := _requirement_problem(rule):
            yield f"spec.template.spec.requirements[{index}]", problem
    if template.spec.expire_after and not _SPAN.fullmatch(template.spec.expire_after):
        yield "spec.template.spec.expireAfter", _NOT_A_SPAN
    yield from _validate_disruption(spec.disruption)


def _key_problem(key: str) -> str:
    own = key.partition("/")[0].endswith("karpenter.sh") and key != CAPACITY_TYPE
    return f"{key} is a restricted label" if own or key == HOSTNAME else ""


def _requirement_problem(rule: NodeRequirement) -> str:
    if rule.operator == "In" and not rule.values:
        return "In needs at least one value"
    if rule.operator in ("Gt", "Lt", "Gte", "Lte"):
        numbers = [label_integer(value) for value in rule.values]
        if len(numbers) != 1 or numbers[0] is None or numbers[0] < 0:
            return f"{rule.operator} needs one value, a whole number from 0"
    if rule.min_values > 50 or (rule.operator == "In" and rule.min_values > len(rule.values)):
        return "minValues must be at most 50, and with In at most the number of values"
    return _key_problem(rule.key) or Requirement(rule.key, "Exists", ()).parse_error


def _validate_disruption(disruption: Disruption) -> FieldErrors:
    if disruption.consolidation_policy not in _POLICIES:
        yield "spec.disruption.consolidationPolicy", f"must be {' or '.join(_POLICIES)}"
    if not _SPAN.fullmatch(disruption.consolidate_after):
        yield "spec.disruption.consolidateAfter", _NOT_A_SPAN
    for index, budget in enumerate(disruption.budgets):
        for field, problem in _validate_budget(budget):
            yield f"spec.disruption.budgets[{index}].{field}", problem


def _validate_budget(budget: Budget) -> FieldErrors:
    if not _BUDGET_NODES.fullmatch(budget.nodes):
        yield "nodes", "must be a whole number, or a percentage up to 100%"
    if not set(budget.reasons) <= set(_REASONS):
        yield "reasons", f"may only have {', '.join(_REASONS)}"
    if bool(budget.schedule) != bool(budget.duration):
        yield "duration", "must be given if and only if schedule is"
    elif budget.duration and not _BUDGET_SPAN.fullmatch(budget.duration):
        yield "duration", "must be in hours and minutes, such as 8h or 1h30m"
