"""The events that kubelets, controllers and the autoscaler leave."""

from msgspec.structs import replace

from scheduler_core.demo.shop.store import Store
from scheduler_core.model.event import Event, EventSource
from scheduler_core.model.meta import KubeObject, ObjectMeta, ObjectReference


def report(store: Store, component: str, about: KubeObject, reason: str, message: str) -> None:
    event = Event(
        ObjectMeta(f"{about.name}.{store.suffix(16)}", namespace=about.namespace),
        ObjectReference(about.kind, about.namespace, about.name, about.metadata.uid),
        reason,
        message,
        store.now,
        count=1,
        source=EventSource(component),
    )
    store.create(event)


def repeat(store: Store) -> None:
    """Nobody mends what the demo's events complain of, so each happens again."""
    for event in list(store.of(Event).values()):
        store.put(replace(event, count=event.count + 1, last_timestamp=store.now))
