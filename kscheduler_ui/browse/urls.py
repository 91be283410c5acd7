from django.urls import path

from kscheduler_ui.browse import views

urlpatterns = [
    path("", views.overview, name="overview"),
    path("pods/", views.pods, name="pods"),
    path("nodes/", views.nodes, name="nodes"),
    path("nodes/<name:name>/", views.node, name="node"),
]
