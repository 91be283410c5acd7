"""Explanations: a Decision's arrays turned into sentences, tables and JSON."""

from scheduler_core.explain.context import Basis, ExplanationContext, Note
from scheduler_core.explain.explainer import Explainer
from scheduler_core.explain.explanation import Explanation

__all__ = ["Basis", "Explainer", "Explanation", "ExplanationContext", "Note"]
