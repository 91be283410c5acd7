from django.urls import path

from kscheduler_ui.whatif import views

urlpatterns = [
    path("scenario/", views.scenario, name="scenario"),
    path("reschedule/", views.reschedule, name="reschedule"),
    path("runs/<int:pk>/traces/<int:attempt>/", views.trace, name="run-trace"),
    path("runs/<int:pk>/accept/", views.accept_kind, name="accept-kind"),
    path("runs/<int:pk>/compare/", views.compare, name="compare-runs"),
]
