from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0003_unknown_digests"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="judged",
            field=models.BooleanField(db_default=True, default=True),
        ),
        migrations.AddField(
            model_name="runtrace",
            name="replaced_uid",
            field=models.TextField(db_default=None, null=True),
        ),
    ]
