from typing import Any

from django import forms
from django.core.validators import RegexValidator

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.engines import engine_for
from kscheduler_ui.clusters.models import Following
from kscheduler_ui.common.forms import ConfigField
from scheduler_core import InputError
from scheduler_core.live.scheduler.config import build_live_config

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SHAPE = "Use lower-case letters, digits and hyphens, beginning and ending with a letter or digit."


class LiveSettingsForm(forms.Form):
    name = forms.CharField(
        label="Scheduler name",
        max_length=63,
        validators=[RegexValidator(rf"\A{_LABEL}(\.{_LABEL})*\Z", _SHAPE)],
        help_text="Live mode takes the pods with this schedulerName. Its Lease has this name too.",
    )
    lease_namespace = forms.CharField(
        label="Namespace of the Lease",
        max_length=63,
        validators=[RegexValidator(rf"\A{_LABEL}\Z", _SHAPE)],
    )
    config = ConfigField(
        label="New scheduler config",
        required=False,
        help_text="A KubeSchedulerConfiguration or its ConfigMap. A Lease that it names wins.",
    )

    def __init__(self, following: Following, *data: Any) -> None:
        self._following, self._engine = following, engine_for(following.own)
        name = next(iter(self._engine.profiles))
        super().__init__(*data)
        self.initial = {"name": name, "lease_namespace": following.lease_namespace}

    def clean(self) -> None:
        uploaded, name = self.cleaned_data.get("config"), self.cleaned_data.get("name")
        if self._following.live:
            raise forms.ValidationError("Switch live mode off first, so that it is confirmed anew.")
        if uploaded and uploaded.extenders:
            raise forms.ValidationError(
                "An uploaded config may not call extenders, and binding without them could put "
                "pods where they must not go. Give it with `kscheduler serve --live-config`."
            )
        try:
            self._config = build_live_config(uploaded or self._engine.config, name=name).config
        except InputError as error:
            raise forms.ValidationError(str(error)) from None

    def save(self) -> None:
        following = self._following
        path = None if self.cleaned_data["config"] else following.own.path
        following.own = history.keep_configuration(following.cluster, self._config, path)
        following.lease_namespace = self.cleaned_data["lease_namespace"]
        following.save(update_fields=["own", "lease_namespace"])
