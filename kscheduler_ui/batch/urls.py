from django.urls import path

from kscheduler_ui.batch import views

urlpatterns = [
    path("gangs/", views.gangs, name="gangs"),
    path("gangs/<name:key>/", views.gang, name="gang"),
    path("tenants/", views.tenants, name="tenants"),
]
