"""A migration operation for a model that moves to another app."""

from django.db.migrations import SeparateDatabaseAndState
from django.db.migrations.state import ProjectState


class MoveModel(SeparateDatabaseAndState):
    """Changes only Django's state. The table keeps its name, so that an engine of the previous
    release can still read the live switch during a rolling upgrade.
    """

    def __init__(self, old_app: str, name: str) -> None:
        super().__init__()
        self._key = old_app, name.lower()

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        model = state.models[self._key].clone()
        state.remove_model(*self._key)
        model.app_label, model.options["db_table"] = app_label, "_".join(self._key)
        state.add_model(model)
