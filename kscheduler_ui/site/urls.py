from django.urls import include, path

from kscheduler_ui.browse.views import home

_CLUSTER_APPS = (
    "batch",
    "browse",
    "capacity",
    "decisions",
    "fixes",
    "moments",
    "pools",
    "rebalance",
    "replay",
    "runs",
    "schedulers",
    "stream",
    "usage",
    "whatif",
)

urlpatterns = [
    path("", home, name="home"),
    path("accounts/", include("kscheduler_ui.accounts.urls")),
    path("api/v1/", include("kscheduler_ui.api.urls")),
    path("audit/", include("kscheduler_ui.audit.urls")),
    path("snapshots/", include("kscheduler_ui.snapshots.urls")),
    path("clusters/", include("kscheduler_ui.live.urls")),
    *(
        path("clusters/<scope:scope>/", include(f"kscheduler_ui.{app}.urls"))
        for app in _CLUSTER_APPS
    ),
]

handler400 = "kscheduler_ui.site.error_pages.bad_request"
handler403 = "kscheduler_ui.site.error_pages.forbidden"
handler404 = "kscheduler_ui.site.error_pages.not_found"
handler500 = "kscheduler_ui.site.error_pages.server_error"
