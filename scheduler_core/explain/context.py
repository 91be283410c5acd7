"""The facts that an explanation needs besides its trace. They are stored with it as JSON."""

from typing import Literal

import msgspec

Basis = Literal["recorded", "reconstructed", "estimated", "simulated"]

BASES: dict[Basis, str] = {
    "recorded": "kscheduler made this decision, and this is its trace.",
    "reconstructed": "Another scheduler decided. This is recomputed on the state just before.",
    "simulated": "This decision was made in a what-if, on a changed copy of the cluster.",
    "estimated": "kscheduler did not see this decision, so the pod was taken out of the "
    "snapshot and scheduled again.",
}
OUR_OWN: tuple[Basis, ...] = ("recorded", "simulated")
"""The bases in which kscheduler itself made the decision."""
_UNSCHEDULED = "No scheduler decided. This is how one would have judged the pod."

Ended = Literal["", "finished", "terminating"]

NoteKind = Literal["scheduler", "pod", "disagreement", "missing", "bug", "version", "config"]


class Note(msgspec.Struct, frozen=True, omit_defaults=True):
    """A caveat that is shown with the verdict."""

    kind: NoteKind
    text: str
    command: str = ""
    """A command that would fetch what is missing."""


class ExplanationContext(msgspec.Struct, frozen=True, omit_defaults=True):
    basis: Basis
    bound_to: str | None = None
    """The node that the pod is really on."""
    static: bool = False
    unknown_scheduler: str = ""
    """The pod's schedulerName, if no profile has it."""
    scheduler_message: str = ""
    """The last message of the cluster's own scheduler about the pod."""
    lacking: str = ""
    """A kind that the input does not cover, and without which there is no answer."""
    notes: tuple[Note, ...] = ()
    ended: Ended = ""
    """Set if the pod has finished or is terminating, and so will not be scheduled."""
    cluster_version: str = ""
    preassigned: bool = False
    """Whether the pod was seen to be created with its nodeName set."""
    daemon_set: str = ""
    """The DaemonSet that made the pod."""
    scheduler_error: bool = False
    """Whether `scheduler_message` reports a fault, as opposed to a lack of room."""
    being_bound_to: str = ""
    """The node that its scheduler has announced. If `turned_down`, that binding has failed."""
    awaited: str = ""
    """What that binding waits for, such as "its volumes"."""
    scheduler_answers: bool = False
    """Whether `unknown_scheduler` has answered for any pod, and so is known to exist."""
    planned: str = ""
    """The node that a simulated autoscaler meant for the pod."""

    @property
    def simulated(self) -> bool:
        return self.basis == "simulated"

    @property
    def turned_down(self) -> bool:
        """Whether another scheduler's attempt left the pod without a node, whatever we find."""
        return self.basis == "reconstructed" and not self.bound_to

    @property
    def provenance(self) -> str:
        """Where the trace comes from, in a sentence."""
        return _UNSCHEDULED if self.static or self.preassigned else BASES[self.basis]
