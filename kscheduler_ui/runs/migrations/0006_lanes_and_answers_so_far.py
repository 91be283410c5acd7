from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0005_kubernetes_version"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="short",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="so_far",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
    ]
