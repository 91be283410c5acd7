from django.urls import path

from kscheduler_ui.fixes import views

urlpatterns = [
    path("fixes/<path:key>/", views.panel, name="fixes"),
    path("find-fixes/<path:key>/", views.find, name="find-fixes"),
]
