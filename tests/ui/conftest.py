import pytest
from django.conf import settings as django_settings
from django.contrib.auth.models import User
from django.test import Client

from kscheduler_ui.clusters.cache import cluster_cache
from kscheduler_ui.common.roles import ROLES, set_role

# Not through the `settings` fixture, which would go back to the key in the user's data folder.
django_settings.SECRET_KEY = "only for tests"


@pytest.fixture(autouse=True)
def _own_settings(db, settings):
    settings.DEMO = False
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture(autouse=True)
def cache(settings, tmp_path):
    """Each test has a cache of clusters of its own."""
    settings.DATA_DIR = tmp_path
    return cluster_cache()


@pytest.fixture
def signed_in():
    def as_role(role):
        user = User.objects.create_user(role, password="a long password")
        set_role(user, ROLES[role])
        client = Client()
        client.force_login(user)
        return client

    return as_role


@pytest.fixture
def viewer(signed_in):
    return signed_in("viewer")


@pytest.fixture
def operator(signed_in):
    return signed_in("operator")
