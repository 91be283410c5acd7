from django.urls import path

from kscheduler_ui.capacity import instance_type_views, node_claim_views, views

urlpatterns = [
    path("capacity/", views.capacity, name="capacity"),
    path("runs/<int:pk>/node-claims.yaml", node_claim_views.download, name="run-node-claims"),
    path("instance-types/", instance_type_views.instance_types, name="instance-types"),
    path("instance-types/download/", instance_type_views.download, name="download-instance-types"),
    path("instance-types/remove/", instance_type_views.remove, name="remove-instance-types"),
]
