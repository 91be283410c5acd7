from django.db import migrations

from kscheduler_ui.common.move_model import MoveModel


class Migration(migrations.Migration):
    dependencies = [
        ("clusters", "0003_span_end"),
        ("live", "0003_impersonation"),
        ("usage", "0001_initial"),
    ]

    operations = [
        MoveModel("live", "Following"),
        MoveModel("live", "EngineState"),
        MoveModel("usage", "UsageRollup"),
    ]
