from django.urls import path

from kscheduler_ui.fixes import views

urlpatterns = [
    path("fixes/<name:key>/", views.panel, name="fixes"),
    path("find-fixes/<name:key>/", views.find, name="find-fixes"),
]
