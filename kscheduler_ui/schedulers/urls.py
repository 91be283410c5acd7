from django.urls import path

from kscheduler_ui.schedulers import views

urlpatterns = [
    path("schedulers/", views.schedulers, name="schedulers"),
    path("schedulers/config/", views.mirrored_config, name="mirrored-config"),
]
