from django.urls import path

from kscheduler_ui.snapshots import views

urlpatterns = [
    path("", views.snapshots, name="snapshots"),
    path("upload/", views.upload, name="upload"),
    path("<int:pk>/download/", views.download, name="download"),
    path("<int:pk>/delete/", views.delete, name="delete-snapshot"),
]
