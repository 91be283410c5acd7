"""Step gets a clearer name. Only Django's state changes: the tables stay as they are."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("rebalance", "0001_initial")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameModel("Step", "PlannedEviction"),
                migrations.AlterModelTable("PlannedEviction", "rebalance_step"),
            ]
        )
    ]
