"""One short form for each what-if."""

from typing import Any

from django import forms

from kscheduler_ui.runs.forms import QuestionForm
from scheduler_core import InputError
from scheduler_core.analysis.usage.colocation import ColocationQuestion
from scheduler_core.analysis.usage.sizing import RightSizeQuestion
from scheduler_core.model.decoding import convert

_SIZING, _BATCH = RightSizeQuestion(), ColocationQuestion()


def _number(label: str, initial: int, least: int, most: int) -> forms.IntegerField:
    return forms.IntegerField(label=label, initial=initial, min_value=least, max_value=most)


class RightSizeForm(QuestionForm):
    kind = "right-size"

    percentile = _number("CPU percentile", _SIZING.percentile, 50, 100)
    cpu_headroom = _number("CPU headroom, %", _SIZING.cpu_headroom, 0, 500)
    memory_headroom = _number("Memory headroom, %", _SIZING.memory_headroom, 0, 500)
    min_hours = _number("Hours of samples needed", _SIZING.min_hours, 2, 10_000)

    def question(self) -> RightSizeQuestion:
        return RightSizeQuestion(**self.cleaned_data)


class ColocationForm(QuestionForm):
    kind = "colocation"

    cpu = forms.CharField(label="CPU of a batch pod", initial=str(_BATCH.cpu), max_length=40)
    memory = forms.CharField(label="Its memory", initial=str(_BATCH.memory), max_length=40)
    margin = _number("Safety margin, % of a node", _BATCH.margin, 0, 90)

    def clean(self) -> dict[str, Any]:
        try:
            if not self.errors:
                self.question().needs()
        except InputError as error:
            self.add_error(error.field, error.problem)
        return self.cleaned_data

    def question(self) -> ColocationQuestion:
        return convert(self.cleaned_data, ColocationQuestion)


FORMS = RightSizeForm, ColocationForm
