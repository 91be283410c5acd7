from django.urls import path

from kscheduler_ui.stream import views

urlpatterns = [path("decisions/", views.feed, name="feed")]
