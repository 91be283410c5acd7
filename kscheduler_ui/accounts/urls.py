from django.contrib.auth.views import LogoutView
from django.urls import path

from kscheduler_ui.accounts import oidc, views

urlpatterns = [
    path("sign-in/", views.SignInView.as_view(), name="sign-in"),
    path("oidc/", oidc.begin, name="oidc"),
    path("oidc/callback/", oidc.finish, name="oidc-callback"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("link/<str:token>/", views.follow_link, name="link"),
    path("password/", views.PasswordView.as_view(), name="password"),
    path("tokens/", views.tokens, name="tokens"),
    path("tokens/<int:pk>/revoke/", views.revoke_token, name="revoke-token"),
]
