"""The models move to other apps. Only Django's state changes: the tables stay as they are."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("live", "0003_impersonation"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.DeleteModel(name) for name in ("AuditEntry", "EngineState", "Following")
            ]
        )
    ]
