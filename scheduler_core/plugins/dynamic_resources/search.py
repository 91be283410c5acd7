"""Choosing devices on one node: first fit, with backtracking.

kube-scheduler tries every ordering of the devices. This tries each set once, and only one of
several devices that the demand cannot tell apart, which finds the same first answer far sooner.
"""

import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from scheduler_core.model.devices import MAX_DEVICES_PER_CLAIM, DeviceAttribute
from scheduler_core.plugins.dynamic_resources.demand import (
    Constraint,
    Demand,
    Wish,
    constraints_of,
    wishes_of,
)
from scheduler_core.plugins.dynamic_resources.selectors import Failure, evaluate
from scheduler_core.plugins.dynamic_resources.stock import Shelf, Slot

Pick = tuple[Wish, Slot]


class AllocationError(Exception):
    """Fails the whole attempt, whatever other nodes offer."""


class Matches:
    """Which of a node's devices each wish selects, taken or not."""

    def __init__(self, shelf: Shelf, claims: Sequence[str], deadline: float) -> None:
        self.shelf = shelf
        self.claims = claims
        """The keys of the claims, by position."""
        self._deadline = deadline
        self._known: dict[Hashable, dict[int, str]] = {}

    def check_time(self) -> None:
        if time.monotonic() >= self._deadline:
            raise TimeoutError

    def of(self, wish: Wish) -> dict[int, str]:
        """By position on the shelf: empty for a match, or the error of a selector that fails."""
        key = (wish.claim, wish.class_name, wish.selectors)
        if key not in self._known:
            answers = (self._answer(wish, slot) for slot in self.shelf.slots)
            self._known[key] = {at: text for at, text in enumerate(answers) if text is not None}
        return self._known[key]

    def free(self, wish: Wish) -> list[int]:
        return [at for at in self.of(wish) if wish.admin or not self.shelf.slots[at].taken]

    def amount(self, wish: Wish) -> int:
        return len(self.of(wish)) if wish.amount is None else wish.amount

    def _answer(self, wish: Wish, slot: Slot) -> str | None:
        for owner, selectors in (
            (f"class {wish.class_name}", wish.class_selectors),
            (f"claim {self.claims[wish.claim]}", wish.selectors),
        ):
            for number, expression in enumerate(selectors):
                self.check_time()
                result = evaluate(expression, slot.look)
                if isinstance(result, Failure):
                    return f"{owner}: selector #{number}: {result.text}"
                if not result:
                    return None
        return ""


def allocate(demand: Demand, matches: Matches) -> list[Pick] | None:
    """The devices that kube-scheduler would take. Raises AllocationError or TimeoutError."""
    least: Counter[int] = Counter()
    for position, request in enumerate(demand):
        claim = request[0].claim
        for wish in request:
            if wish.amount is None:
                _check_all_are_known(wish, matches)
        least[claim] += min(map(matches.amount, request))
        is_last = position + 1 == len(demand) or demand[position + 1][0].claim != claim
        if is_last and least[claim] > MAX_DEVICES_PER_CLAIM:
            raise AllocationError(
                f"claim {matches.claims[claim]}: number of requested devices {least[claim]} "
                f"exceeds the claim limit of {MAX_DEVICES_PER_CLAIM}"
            )
    return _Search(demand, matches, strict=True).run()


def could_allocate(demand: Demand, matches: Matches) -> bool:
    """For finding what to blame: a device that would cause an error counts as a match."""
    return _Search(demand, matches, strict=False).run() is not None


def _check_all_are_known(wish: Wish, matches: Matches) -> None:
    for pool in matches.shelf.pools:
        if not pool.complete or pool.duplicate:
            raise AllocationError(
                f"{_title(wish, matches)}: asks for all devices, but resource pool {pool} is "
                f"currently {'invalid' if pool.complete else 'being updated'}"
            )
        for at, error in matches.of(wish).items():
            if error and matches.shelf.slots[at].pool is pool:
                raise AllocationError(error)


def _title(wish: Wish, matches: Matches) -> str:
    return f"claim {matches.claims[wish.claim]}, request {wish.name.rpartition('/')[2]}"


class _Step(NamedTuple):
    wish: Wish
    at: int
    pinned: dict[Constraint, DeviceAttribute]
    """The value that each constraint has come to require."""


class _Search:
    def __init__(self, demand: Demand, matches: Matches, strict: bool) -> None:
        self._demand = demand
        self._matches = matches
        self._strict = strict
        self._slots = matches.shelf.slots
        self._steps: list[_Step] = []
        self._users: list[tuple[int, ...]] = [()] * len(self._slots)
        """For each device, the claims that this search has given it to."""
        self._invalid = [at for at, s in enumerate(self._slots) if strict and s.pool.duplicate]
        """Coming to one of these is an error, whether or not the device would do."""
        selected = [matches.of(wish) for wish in wishes_of(demand)]
        attributes = {each.attribute for each in constraints_of(demand)}
        self._values = [{a: slot.look.attribute(a) for a in attributes} for slot in self._slots]
        kinds: dict[Hashable, int] = {}
        self._kinds = [
            kinds.setdefault(
                (slot.taken, *self._values[at].values(), *[each.get(at) for each in selected]),
                len(kinds),
            )
            for at, slot in enumerate(self._slots)
        ]

    def run(self) -> list[Pick] | None:
        return [(s.wish, self._slots[s.at]) for s in self._steps] if self._meet(0) else None

    def _meet(self, position: int) -> bool:
        if position == len(self._demand):
            return True
        for wish in self._demand[position]:
            amount = self._matches.amount(wish)
            so_far = sum(step.wish.claim == wish.claim for step in self._steps)
            if not 0 < amount <= MAX_DEVICES_PER_CLAIM - so_far:
                continue
            usable = [at for at in self._matches.free(wish) if self._is_open(wish, at)]
            usable = sorted({*usable, *self._invalid})
            ways = (
                self._all(wish, usable) if wish.amount is None else self._some(wish, usable, amount)
            )
            for _ in ways:
                if self._meet(position + 1):
                    return True
        return False

    def _is_open(self, wish: Wish, at: int) -> bool:
        return wish.claim not in self._users[at] if wish.admin else not self._users[at]

    def _some(self, wish: Wish, usable: list[int], amount: int) -> Iterator[None]:
        """Yields with each set of `amount` devices taken, and gives it back when resumed."""
        if not amount:
            yield
            return
        self._matches.check_time()
        tried: set[Hashable] = set()
        for index, at in enumerate(usable):
            if self._strict:
                self._check_sound(wish, at)
            kind = (self._kinds[at], self._users[at])
            if kind not in tried and self._take(wish, at):
                tried.add(kind)
                yield from self._some(wish, usable[index + 1 :], amount - 1)
                self._give_back()

    def _all(self, wish: Wish, usable: list[int]) -> Iterator[None]:
        before = len(self._steps)
        for at in self._matches.of(wish):
            if at not in usable:
                break
            if not self._take(wish, at):
                if self._strict:
                    raise AllocationError(
                        f"{_title(wish, self._matches)}: cannot add device {self._slots[at]} "
                        "because a claim constraint would not be satisfied"
                    )
                break
        else:
            yield
        while len(self._steps) > before:
            self._give_back()

    def _check_sound(self, wish: Wish, at: int) -> None:
        """Faults count only once the search comes to the device."""
        pool = self._slots[at].pool
        if pool.duplicate:
            raise AllocationError(
                f"pool {pool.id[1]} is invalid: duplicate device name {pool.duplicate}"
            )
        if error := self._matches.of(wish)[at]:
            raise AllocationError(error)

    def _take(self, wish: Wish, at: int) -> bool:
        pinned = dict(self._steps[-1].pinned) if self._steps else {}
        for constraint in wish.constraints:
            value = self._values[at][constraint.attribute]
            if value is None or pinned.setdefault(constraint, value) != value:
                return False
        self._steps.append(_Step(wish, at, pinned))
        self._users[at] += (wish.claim,)
        return True

    def _give_back(self) -> None:
        at = self._steps.pop().at
        self._users[at] = self._users[at][:-1]
