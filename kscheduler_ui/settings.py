"""Django's settings, all from the environment. docs/settings.md lists the variables."""

import os
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from django.utils.functional import lazy

from kscheduler_ui.accounts import provider
from kscheduler_ui.common import environment
from kscheduler_ui.deployed import services

_PACKAGE = Path(__file__).resolve().parent
# A checkout keeps these folders beside the package, and a wheel inside it.
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

_KEY = environment.secret("KSCHEDULER_SECRET_KEY")
_SERVICES = services.from_environment(_KEY)

DEBUG = environment.flag("KSCHEDULER_DEBUG")
DEPLOYED = _SERVICES is not None
FOLLOW_DEMO = environment.flag("KSCHEDULER_DEMO")
# The demo without a login. A shared database may hold real clusters, so never there.
DEMO = FOLLOW_DEMO and not DEPLOYED
DATA_DIR = environment.data_folder() / ("demo" if DEMO else "")
DATABASE_CONNECTIONS = environment.number("KSCHEDULER_DATABASE_CONNECTIONS", 16)
MAX_UPLOAD_BYTES = environment.number("KSCHEDULER_MAX_UPLOAD_MB", 2048) * 2**20
CACHED_OBJECTS = environment.number("KSCHEDULER_CACHED_OBJECTS", 400_000)
RETENTION_AGE = timedelta(hours=environment.number("KSCHEDULER_RETENTION_HOURS", 7 * 24))
RETENTION_BYTES = environment.number("KSCHEDULER_RETENTION_MB", 2048) * 2**20
KUBECONFIG = os.environ.get("KUBECONFIG") or None

# Lazy, so that merely importing the settings writes nothing.
SECRET_KEY = _KEY or lazy(cache(environment.stored_key), str)(DATA_DIR / "secret-key")

# The demo has no login, so it must not answer to a name that somebody else's DNS controls.
PUBLIC_HOSTS = [] if DEMO else environment.words("KSCHEDULER_ALLOWED_HOSTS")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *PUBLIC_HOSTS]

PATH_PREFIX = environment.path_prefix("KSCHEDULER_PATH_PREFIX")
FORCE_SCRIPT_NAME = PATH_PREFIX or None
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = PATH_PREFIX or "/"

HTTPS_ONLY = environment.flag("KSCHEDULER_HTTPS_ONLY")
if HTTPS_ONLY:
    SECURE_SSL_REDIRECT = True
    # They ask for includeSubDomains and preload, which would bind other people's sites.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
    SECURE_HSTS_SECONDS = 365 * 86400
if environment.flag("KSCHEDULER_BEHIND_TLS_PROXY") or HTTPS_ONLY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True

# Cookies ignore ports, so a demo beside a real server needs names of its own.
_COOKIE = "kscheduler_demo" if DEMO else "kscheduler"
SESSION_COOKIE_NAME = f"{_COOKIE}_session"
CSRF_COOKIE_NAME = f"{_COOKIE}_csrf"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "ninja",  # for its copy of Swagger UI
    # Those that have models, migrations or management commands.
    "kscheduler_ui.accounts",
    "kscheduler_ui.audit",
    "kscheduler_ui.clusters",
    "kscheduler_ui.decisions",
    "kscheduler_ui.deployed",
    "kscheduler_ui.live",
    "kscheduler_ui.process",
    "kscheduler_ui.rebalance",
    "kscheduler_ui.runs",
    "kscheduler_ui.usage",
]

MIDDLEWARE = [
    "kscheduler_ui.site.middleware.content_security_policy",
    "kscheduler_ui.site.health.serve_probes",
    "django.middleware.security.SecurityMiddleware",
    "kscheduler_ui.api.responses.errors_as_json",
    "servestatic.middleware.ServeStaticMiddleware",
    "kscheduler_ui.site.error_pages.refuse_without_the_database",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "kscheduler_ui.site.middleware.SignInRequired",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "kscheduler_ui.site.error_pages.ShowLoading",
    "axes.middleware.AxesMiddleware",
]

ROOT_URLCONF = "kscheduler_ui.site.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "OPTIONS": {
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "django.templatetags.static",
                "kscheduler_ui.site.templating",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "kscheduler_ui.site.templating.navigation",
            ],
        },
    }
]

STATIC_URL = f"{PATH_PREFIX}/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
SERVESTATIC_USE_FINDERS = True

DATABASES: dict[str, dict[str, Any]] = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / "kscheduler.sqlite3",
        "OPTIONS": {
            # With NORMAL, a power cut could undo a pause, or the claim that precedes an eviction.
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
            # A transaction that began by reading would fail at once instead of waiting to write.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
        },
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Sockets always hear from their own process, so that they open and go on while Redis is down.
CHANNEL_LAYERS: dict[str, dict[str, Any]] = {
    "default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}
}

BROKER_FILE = DATA_DIR / "broker.sqlite3"
CELERY_BROKER_URL = f"sqla+sqlite:///{quote(str(BROKER_FILE))}"
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any] = {}
CELERY_IMPORTS = ["kscheduler_ui.runs.worker", "kscheduler_ui.rebalance.periodic"]
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
# A busy worker must not sit on a run that an idle one could take.
CELERY_TASK_ACKS_LATE = True
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BEAT_SCHEDULE = {
    "rescue": {"task": "kscheduler.rescue_runs", "schedule": 15, "options": {"expires": 15}},
    "plan": {"task": "kscheduler.plan_on_schedule", "schedule": 5, "options": {"expires": 5}},
}

if _SERVICES:
    _TIMEOUTS = {"socket_connect_timeout": 2, "socket_timeout": 5}
    DATABASES["default"] = _SERVICES.database
    CHANNEL_LAYERS["shared"] = {
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {"hosts": [{"address": _SERVICES.redis_url} | _TIMEOUTS], "prefix": "kscheduler"},
    }
    CELERY_BROKER_URL = _SERVICES.redis_url
    # A page must not wait for Redis to come back: a run whose message is lost is sent again.
    CELERY_BROKER_TRANSPORT_OPTIONS = {"global_keyprefix": "kscheduler:", "max_retries": 0}
    CELERY_BROKER_TRANSPORT_OPTIONS |= _TIMEOUTS
    if CELERY_BROKER_URL.startswith("rediss:") and "ssl_" not in CELERY_BROKER_URL:
        # Left alone, Celery would accept any certificate.
        CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": "required"}

OIDC: provider.Provider | None = None if DEMO else provider.from_environment()
ACCOUNT_BACKEND = "django.contrib.auth.backends.ModelBackend"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", ACCOUNT_BACKEND]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "kscheduler_ui.accounts.throttling.client_key"
AXES_LOCKOUT_CALLABLE = "kscheduler_ui.accounts.throttling.locked_out"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_ENABLE_ADMIN = False

LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "sign-in"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]

TIME_ZONE = "UTC"
USE_I18N = False

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "INFO" if DEBUG else "ERROR"},
        # It would repeat whatever was typed as a name. Lockouts are in the audit log.
        "axes": {"level": "ERROR"},
        # A traceback each second while Redis is down. The relay says so in a line.
        "channels_redis": {"level": "CRITICAL"},
    },
}
