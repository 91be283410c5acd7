"""From a Decision's arrays to what an operator reads."""

from scheduler_core.explain.context import Basis, Context, Note
from scheduler_core.explain.explainer import Explainer
from scheduler_core.explain.explanation import Explanation

__all__ = ["Basis", "Context", "Explainer", "Explanation", "Note"]
