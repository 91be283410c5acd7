from django.urls import path

from kscheduler_ui.decisions import views

urlpatterns = [
    path("pods/<name:key>/", views.pod, name="pod"),
    path("decisions/<int:number>/", views.decision, name="decision"),
]
