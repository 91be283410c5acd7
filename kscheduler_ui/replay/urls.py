from django.urls import path

from kscheduler_ui.replay import views

urlpatterns = [
    path("replay/", views.replay, name="replay"),
    path("replay/range/", views.download, name="replay-range"),
]
