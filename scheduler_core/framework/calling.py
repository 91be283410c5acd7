"""The guard through which plugins are called, so that a fault in one fails only one attempt."""

import logging
import reprlib
from collections.abc import Callable
from types import UnionType
from typing import NoReturn, ParamSpec, TypeVar

from scheduler_core.framework.results import Rejected, SchedulingError

P = ParamSpec("P")
R = TypeVar("R")
logger = logging.getLogger(__name__)
_MAY_REJECT = {"PreEnqueue", "PreFilter", "Reserve", "Permit", "PreBind", "Bind"}


def call_plugin(
    point: str, plugin: str, hook: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
) -> R:
    """Calls plugin code so that an exception fails one attempt, not the scheduler.

    Raises only SchedulingError, or Rejected at the points where that is a valid answer.
    """
    try:
        return hook(*args, **kwargs)
    except Exception as error:
        raise_as_failure(point, plugin, error)


def raise_as_failure(point: str, plugin: str, error: Exception) -> NoReturn:
    """The second half of `call_plugin`, for loops in which the first would cost too much."""
    if isinstance(error, SchedulingError):
        error.plugin = error.plugin or plugin
        raise error
    if isinstance(error, Rejected) and point in _MAY_REJECT:
        raise error
    logger.debug("%s plugin %s failed", point, plugin, exc_info=error)
    raise plugin_error(point, plugin, f"{type(error).__name__}: {error}") from error


def check_return(point: str, plugin: str, answer: object, shape: type | UnionType | None) -> None:
    """Fail the attempt on an answer of the wrong type, such as False in place of Rejected."""
    if not (answer is None if shape is None else isinstance(answer, shape)):
        kinds = getattr(shape, "__args__", [type(None) if shape is None else shape])
        wanted = " or ".join(kind.__name__.removesuffix("Type") for kind in kinds)
        raise plugin_error(point, plugin, f"it returned {reprlib.repr(answer)}, not {wanted}")


def plugin_error(point: str, plugin: str, problem: str) -> SchedulingError:
    """An error in the form that kube-scheduler gives it."""
    if point == "Filter":
        return SchedulingError(f'running "{plugin}" filter plugin: {problem}', plugin)
    if point == "Score":
        return SchedulingError(
            f'running Score plugins: plugin "{plugin}" failed with: {problem}', plugin
        )
    return SchedulingError(f'running {point} plugin "{plugin}": {problem}', plugin)
