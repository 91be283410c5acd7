from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from kscheduler_ui.accounts import views

urlpatterns = [
    path("sign-in/", LoginView.as_view(template_name="accounts/sign_in.html"), name="sign-in"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("link/<str:token>/", views.follow_link, name="link"),
    path("password/", views.PasswordView.as_view(), name="password"),
    path("tokens/", views.tokens, name="tokens"),
    path("tokens/<int:pk>/revoke/", views.revoke_token, name="revoke-token"),
]
