from django import forms

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.engines import engine_for
from kscheduler_ui.clusters.models import Following
from kscheduler_ui.common.forms import ConfigField
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.plugins.presets import PRESETS, with_preset

_DEFAULTS = "defaults"


class MirroredConfigForm(forms.Form):
    config = ConfigField(
        label="Its config",
        required=False,
        help_text="A KubeSchedulerConfiguration or its ConfigMap. Its extenders are never called.",
    )
    preset = forms.ChoiceField(
        label="Or, if you cannot get it",
        required=False,
        choices=[
            ("", "Choose…"),
            *((name, f"Score nodes by {name}") for name in PRESETS),
            (_DEFAULTS, "Go back to kube-scheduler's defaults"),
        ],
    )

    def clean(self) -> None:
        given = [value for value in self.cleaned_data.values() if value]
        if len(given) != 1 and not self.errors:
            raise forms.ValidationError("Give either a file or a preset.")

    def save(self, following: Following) -> str:
        """Returns what was chosen, in words."""
        config, preset, path = self.cleaned_data["config"], self.cleaned_data["preset"], None
        if preset == _DEFAULTS:
            config = SchedulerConfig()
        elif preset:
            config = with_preset(engine_for(following.mirrored).config, preset)
            path = following.mirrored.path
        following.mirrored = history.keep_configuration(following.cluster, config, path)
        following.save(update_fields=["mirrored"])
        return preset or f"the uploaded config {following.mirrored.digest}"
