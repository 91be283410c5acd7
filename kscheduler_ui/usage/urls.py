from django.urls import path

from kscheduler_ui.usage import views

urlpatterns = [
    path("usage/", views.usage, name="usage"),
    path("usage/ask/", views.ask, name="ask-usage"),
]
