import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("clusters", "0005_kubernetes_version"),
    ]

    operations = [
        migrations.CreateModel(
            name="InstanceTypesFile",
            fields=[
                (
                    "cluster",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="clusters.cluster",
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("data", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="cluster",
            name="instance_types_changed",
            field=models.DateTimeField(null=True),
        ),
    ]
