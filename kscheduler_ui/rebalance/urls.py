from django.urls import path

from kscheduler_ui.rebalance import views

urlpatterns = [
    path("rebalance/", views.rebalance, name="rebalance"),
    path("rebalance/schedule/", views.schedule, name="rebalance-schedule"),
    path("runs/<int:pk>/untick/", views.untick, name="untick"),
    path("runs/<int:pk>/apply/", views.apply, name="apply-plan"),
    path("rebalance/<int:pk>/", views.application, name="application"),
    path("rebalance/<int:pk>/stop/", views.stop, name="stop-application"),
]
