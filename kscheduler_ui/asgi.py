"""The application that uvicorn serves."""

from django.core.asgi import get_asgi_application

from kscheduler_ui.startup import prepare
from kscheduler_ui.web.body_limit import limit_bodies

prepare()
application = limit_bodies(get_asgi_application())
