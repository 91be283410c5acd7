from django import forms

from kscheduler_ui.clusters.models import Checkpoint
from kscheduler_ui.common.forms import ConfigField
from kscheduler_ui.snapshots.importing import import_snapshot
from scheduler_core import InputError
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.snapshot import load_streams


class FilesInput(forms.FileInput):
    allow_multiple_selected = True


class DumpField(forms.Field):
    """Gives the Snapshot of one or more files."""

    widget = FilesInput

    def clean(self, value: object) -> Snapshot:
        try:
            return load_streams([(file.file, file.name) for file in super().clean(value)])
        except InputError as error:
            raise forms.ValidationError(str(error)) from None


class UploadForm(forms.Form):
    dump = DumpField(
        help_text="One or more JSON or YAML files from kubectl, or a .zip or .tar.gz of a "
        "cluster-info dump, a support bundle or a must-gather."
    )
    cluster = forms.CharField(
        required=False,
        max_length=100,
        help_text="Snapshots with the same name are kept together. The default is the file's name.",
    )
    config = ConfigField(
        label="Scheduler config",
        required=False,
        help_text="A KubeSchedulerConfiguration or its ConfigMap, if yours is not the default. "
        "Without one, a cluster keeps the config of its last snapshot.",
    )

    def save(self) -> Checkpoint:
        data = self.cleaned_data
        file = self["dump"].data[0].name
        return import_snapshot(data["dump"], file, data["cluster"], data["config"])
