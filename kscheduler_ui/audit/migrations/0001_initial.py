"""AuditEntry moves here. Only Django's state changes: the tables stay as they are."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("live", "0004_moved_models")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="AuditEntry",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True,
                                primary_key=True,
                                serialize=False,
                                verbose_name="ID",
                            ),
                        ),
                        ("time", models.DateTimeField(auto_now_add=True)),
                        ("user", models.CharField(max_length=150)),
                        ("action", models.TextField()),
                        (
                            "cluster",
                            models.ForeignKey(
                                null=True,
                                on_delete=django.db.models.deletion.CASCADE,
                                to="clusters.cluster",
                            ),
                        ),
                    ],
                    options={
                        "db_table": "live_auditentry",
                    },
                ),
            ]
        )
    ]
