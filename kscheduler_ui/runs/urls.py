from django.urls import path

from kscheduler_ui.runs import views

urlpatterns = [
    path("runs/", views.runs, name="runs"),
    path("runs/<int:pk>/", views.run, name="run"),
    path("runs/<int:pk>/cancel/", views.cancel, name="cancel-run"),
    path("runs/<int:pk>/again/", views.again, name="run-again"),
    path("runs/<int:pk>/delete/", views.delete, name="delete-run"),
    path("runs/<int:pk>/export.json", views.export_json, name="run-json"),
    path("runs/<int:pk>/export.csv", views.export_csv, name="run-csv"),
]
