from django.urls import path

from kscheduler_ui.moments import views

urlpatterns = [
    path("history/", views.history, name="history"),
    path("history/save/", views.save, name="save-moment"),
    path("compare/", views.compare, name="compare"),
]
