"""Makes `data` a checkpoint's last column. SQLite reads through it to reach any that follows."""

from typing import Any

from django.db import migrations, models


def copy_table(apps: Any, schema_editor: Any) -> None:
    """SQLite alters a column by copying its table, which then has the fields' present order."""
    if schema_editor.connection.vendor == "sqlite":
        checkpoint = apps.get_model("clusters", "Checkpoint")
        optional: Any = models.BinaryField(null=True)
        optional.set_attributes_from_name("data")
        schema_editor.alter_field(checkpoint, optional, checkpoint._meta.get_field("data"))


class Migration(migrations.Migration):
    dependencies = [("clusters", "0006_instance_types")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveField("checkpoint", "data"),
                migrations.AddField("checkpoint", "data", models.BinaryField()),
            ]
        ),
        migrations.RunPython(copy_table, migrations.RunPython.noop),
    ]
