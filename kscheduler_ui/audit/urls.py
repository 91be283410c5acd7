from django.urls import path

from kscheduler_ui.audit import views

urlpatterns = [
    path("", views.entries, name="audit"),
    path("export.csv", views.export, name="audit-csv"),
]
