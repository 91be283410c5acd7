"""The manifests of earlier runs lack env and the like, so no digest may be made from them."""

from typing import Any

from django.db import migrations


def mark_templates(apps: Any, schema_editor: Any) -> None:
    runs = apps.get_model("runs", "Run").objects
    for pk in list(runs.values_list("pk", flat=True)):
        request = runs.values_list("request", flat=True).get(pk=pk)
        manifests = [*(request.get("manifests") or ())]
        for step in request.get("steps") or ():
            manifests += step.get("apply") or ()
        specs = [each["spec"] for each in manifests if "template" in each.get("spec", ())]
        for spec in specs:
            spec["template"] = {"digest": ""} | spec["template"]
        if specs:
            runs.filter(pk=pk).update(request=request)


class Migration(migrations.Migration):
    dependencies = [("runs", "0002_trace_absent_nodes")]
    operations = [migrations.RunPython(mark_templates, migrations.RunPython.noop)]
