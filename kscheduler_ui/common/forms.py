"""The form field for a scheduler config."""

from django import forms
from django.core.files.uploadedfile import UploadedFile

from scheduler_core import InputError, build_engine
from scheduler_core.framework.config import KIND, SchedulerConfig, parse_config
from scheduler_core.snapshot.configs import MAX_CONFIG_BYTES


class ConfigField(forms.FileField):
    """Gives a SchedulerConfig, or None without a file."""

    def clean(self, data: object, initial: object = None) -> SchedulerConfig | None:
        file: UploadedFile[bytes] | None = super().clean(data, initial)
        if file is None:
            return None
        try:
            config = parse_config(file.read(MAX_CONFIG_BYTES + 1), file.name or KIND)
            build_engine(config, trusted=False)
        except InputError as error:
            raise forms.ValidationError(str(error.within(file=file.name or "", obj=KIND))) from None
        return config
