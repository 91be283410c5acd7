"""What a plan is asked for: the request of its run."""

from typing import Any

from scheduler_core import InputError
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.decoding import convert
from scheduler_core.model.text import listed
from scheduler_core.rebalance.policy import Policy, policy_from
from scheduler_core.rebalance.presets import PRESETS

KIND = "rebalance"


class Question(ConfigStruct, frozen=True):
    preset: str = ""
    policy: dict[str, Any] | None = None
    leave_out: tuple[str, ...] = ()

    @classmethod
    def of(cls, request: object) -> "Question":
        """Raises InputError."""
        question = convert(request, cls)
        if bool(question.preset) == (question.policy is not None):
            raise InputError("give either a preset or a policy")
        if question.preset and question.preset not in PRESETS:
            raise InputError(f"must be one of {', '.join(PRESETS)}", field="preset")
        return question

    def read_policy(self) -> Policy:
        """Raises InputError."""
        return policy_from(PRESETS[self.preset].document if self.policy is None else self.policy)

    @property
    def title(self) -> str:
        """Raises InputError."""
        if self.preset:
            return PRESETS[self.preset].title
        return f"Rebalance by {listed(self.read_policy().strategies, 2) or 'an empty policy'}"
