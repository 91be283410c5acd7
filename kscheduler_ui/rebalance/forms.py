from typing import Any

from django import forms

from kscheduler_ui.rebalance.approving import USUAL_PAUSE_SECONDS
from kscheduler_ui.runs.types import Request
from scheduler_core import InputError
from scheduler_core.rebalance.policy import parse_policy
from scheduler_core.rebalance.presets import PRESETS

OWN = "own"
_MAX_BYTES = 2**20
_INTERVALS = {5: "5 minutes", 15: "15 minutes", 60: "hour", 360: "6 hours", 1440: "day"}


class PolicyForm(forms.Form):
    """Draw it with `rebalance/policy_fields.html`."""

    choice = forms.ChoiceField(
        choices=[(name, name) for name in (*PRESETS, OWN)], initial=next(iter(PRESETS))
    )
    text = forms.CharField(
        label="Paste it",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 8, "spellcheck": "false"}),
    )
    file = forms.FileField(label="Or choose its file", required=False)

    presets = PRESETS

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if data.get("choice") != OWN:
            return data | {"request": {"preset": data.get("choice")}}
        file, text = data.get("file"), data.get("text", "")
        if not (file or text.strip()):
            raise forms.ValidationError("Paste a DeschedulerPolicy, or choose its file.")
        name, body = (file.name, file.read(_MAX_BYTES + 1)) if file else ("", text.encode())
        try:
            if len(body) > _MAX_BYTES:
                raise InputError("a policy may have 1 MiB", file=name)
            return data | {"request": {"policy": parse_policy(body, name).document}}
        except InputError as error:
            raise forms.ValidationError(str(error)) from None

    @property
    def request(self) -> Request:
        request: Request = self.cleaned_data["request"]
        return request


class ScheduleForm(PolicyForm):
    minutes = forms.TypedChoiceField(
        label="Make a plan",
        coerce=int,
        initial=60,
        choices=[
            *((minutes, f"Every {span}") for minutes, span in _INTERVALS.items()),
            (0, "Never"),
        ],
    )
    automatic = forms.BooleanField(label="Apply each plan without asking", required=False)


class ApprovalForm(forms.Form):
    pause_seconds = forms.FloatField(
        label="Seconds to pause between moves",
        initial=USUAL_PAUSE_SECONDS,
        min_value=0,
        max_value=3600,
    )
