from django.conf import settings
from django.db import models


class SignInLink(models.Model):
    """Lets its holder in once. Only a hash is kept, so the database cannot give one away."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    token_hash = models.CharField(max_length=64, unique=True)
    expires = models.DateTimeField()

    def __str__(self) -> str:
        return f"sign-in link for {self.user}"
