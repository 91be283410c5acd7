from django.apps import AppConfig
from django.conf import settings
from django.db.backends.signals import connection_created


class DeployedConfig(AppConfig):
    name = "kscheduler_ui.deployed"

    def ready(self) -> None:
        if settings.DEPLOYED:
            from kscheduler_ui.deployed.postgres import prepare_connection

            connection_created.connect(prepare_connection)
