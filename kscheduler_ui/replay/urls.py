from django.urls import URLPattern, path

from kscheduler_ui.replay import views

urlpatterns: list[URLPattern] = [
    path("replay/", views.replay, name="replay"),
    path("replay/range/", views.download, name="replay-range"),
]
