from django.urls import URLPattern, path

from kscheduler_ui.runs.views import runs

urlpatterns: list[URLPattern] = [path("replay/", runs, name="replay")]
