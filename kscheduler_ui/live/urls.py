from django.urls import path

from kscheduler_ui.live import cluster_views, views

urlpatterns = [
    path("", cluster_views.clusters, name="clusters"),
    path("<scope:scope>/follow/", cluster_views.set_following, name="set-following"),
    path("<scope:scope>/remove/", cluster_views.remove, name="remove-cluster"),
    path("<scope:scope>/queue/", views.queue, name="queue"),
    path("<scope:scope>/live/", views.live, name="live"),
    path("<scope:scope>/live/on/", views.switch_on, name="live-on"),
    path("<scope:scope>/live/off/", views.switch_off, name="live-off"),
    path("<scope:scope>/live/settings/", views.change_settings, name="live-settings"),
]
