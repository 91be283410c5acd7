"""Three models move here. Only Django's state changes: the tables stay as they are."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("clusters", "0003_span_end"),
        ("live", "0004_moved_models"),
        ("usage", "0002_moved_models"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="EngineState",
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
                        ("holder", models.CharField(blank=True, max_length=100)),
                        ("seen", models.DateTimeField(null=True)),
                        ("status", models.JSONField(default=dict)),
                        ("metrics", models.TextField(blank=True)),
                        (
                            "cluster",
                            models.OneToOneField(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="engine",
                                to="clusters.cluster",
                            ),
                        ),
                    ],
                    options={
                        "db_table": "live_enginestate",
                    },
                ),
                migrations.CreateModel(
                    name="Following",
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
                        ("kubeconfig", models.TextField(blank=True)),
                        ("context", models.TextField(blank=True)),
                        ("impersonation", models.JSONField(default=dict)),
                        ("server", models.TextField(blank=True)),
                        ("enabled", models.BooleanField(default=True)),
                        ("live", models.BooleanField(default=False)),
                        ("lease_namespace", models.CharField(default="kube-system", max_length=63)),
                        (
                            "cluster",
                            models.OneToOneField(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="following",
                                to="clusters.cluster",
                            ),
                        ),
                        (
                            "mirrored",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.RESTRICT,
                                related_name="+",
                                to="clusters.configuration",
                            ),
                        ),
                        (
                            "own",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.RESTRICT,
                                related_name="+",
                                to="clusters.configuration",
                            ),
                        ),
                    ],
                    options={
                        "db_table": "live_following",
                    },
                ),
                migrations.CreateModel(
                    name="UsageRollup",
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
                        ("day", models.IntegerField(null=True)),
                        ("last_seconds", models.BigIntegerField()),
                        ("size_bytes", models.BigIntegerField()),
                        ("sha256", models.CharField(max_length=64)),
                        ("data", models.BinaryField()),
                        (
                            "cluster",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE, to="clusters.cluster"
                            ),
                        ),
                        (
                            "dump",
                            models.OneToOneField(
                                null=True,
                                on_delete=django.db.models.deletion.CASCADE,
                                to="clusters.checkpoint",
                            ),
                        ),
                    ],
                    options={
                        "db_table": "usage_usagerollup",
                        "constraints": [
                            models.UniqueConstraint(fields=("cluster", "day"), name="one_rollup")
                        ],
                    },
                ),
            ]
        )
    ]
