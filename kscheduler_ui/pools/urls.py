from django.urls import path

from kscheduler_ui.pools import views

urlpatterns = [path("pools/", views.pools, name="pools")]
