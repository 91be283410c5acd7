from django.urls import path

from kscheduler_ui.rebalance import application_views, views

urlpatterns = [
    path("rebalance/", views.rebalance, name="rebalance"),
    path("rebalance/schedule/", views.schedule, name="rebalance-schedule"),
    path("runs/<int:pk>/untick/", views.untick, name="untick"),
    path("runs/<int:pk>/apply/", application_views.apply, name="apply-plan"),
    path("rebalance/<int:pk>/", application_views.application, name="application"),
    path("rebalance/<int:pk>/stop/", application_views.stop, name="stop-application"),
]
