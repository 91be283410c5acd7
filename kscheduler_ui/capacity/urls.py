from django.urls import path

from kscheduler_ui.capacity import views

urlpatterns = [path("capacity/", views.capacity, name="capacity")]
