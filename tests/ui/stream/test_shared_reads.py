import asyncio

import pytest

from kscheduler_ui.stream.notifications import SharedReads
from kscheduler_ui.stream.subscription import Batch

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize(("text", "readings"), [("a decision", [1, 1, 2]), ("", [1, 2, 3])])
def test_a_reading_is_shared_until_there_is_news_unless_it_found_nothing(text, readings):
    lookups, made = SharedReads(), []

    def read():
        made.append(text)
        return Batch(text, len(made))

    async def ask():
        together = await asyncio.gather(*(lookups.shared("same", read) for _ in range(3)))
        later = await lookups.shared("same", read)
        lookups.forget()
        return [*set(together), later, await lookups.shared("same", read)]

    assert [batch.last for batch in asyncio.run(ask())] == readings
