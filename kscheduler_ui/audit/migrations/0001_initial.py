from django.db import migrations

from kscheduler_ui.common.move_model import MoveModel


class Migration(migrations.Migration):
    dependencies = [("live", "0003_impersonation")]

    operations = [MoveModel("live", "AuditEntry")]
