"""The allocator, which chooses devices on one node: first fit, with backtracking.

kube-scheduler tries every ordering of the devices. This tries each set once, and only one of
several devices that the requests cannot tell apart, which finds the same first answer far sooner.
"""

import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from scheduler_core.framework.not_judged import not_modelled
from scheduler_core.model.devices import MAX_DEVICES_PER_CLAIM, DeviceAttribute
from scheduler_core.model.errors import NotJudgedError
from scheduler_core.plugins.dynamic_resources.pools import NodeDevices, PoolDevice
from scheduler_core.plugins.dynamic_resources.request import Constraint, Requests, SubRequest
from scheduler_core.plugins.dynamic_resources.selectors import CELError, evaluate

DeviceResult = tuple[SubRequest, PoolDevice]
"""A chosen device, and the subrequest that it was chosen for."""


class AllocationError(Exception):
    """An error that fails the whole scheduling attempt, whatever other nodes offer."""


class DeviceMatches:
    """Which of a node's devices each subrequest selects, taken or not."""

    def __init__(self, node: NodeDevices, claims: Sequence[str], deadline: float) -> None:
        self.node = node
        self.claims = claims
        """The keys of the claims, by position."""
        self._deadline = deadline
        self._cache: dict[Hashable, dict[int, str]] = {}

    def check_time(self) -> None:
        if time.monotonic() >= self._deadline:
            raise TimeoutError

    def of(self, sub: SubRequest) -> dict[int, str]:
        """By position in `node.devices`: empty for a match, or a failing selector's error."""
        key = (sub.claim, sub.class_name, sub.selectors)
        if key not in self._cache:
            answers = (self._answer(sub, device) for device in self.node.devices)
            self._cache[key] = {at: text for at, text in enumerate(answers) if text is not None}
        return self._cache[key]

    def free(self, sub: SubRequest) -> list[int]:
        return [at for at in self.of(sub) if sub.admin or not self.node.devices[at].taken]

    def amount(self, sub: SubRequest) -> int:
        return len(self.of(sub)) if sub.amount is None else sub.amount

    def _answer(self, sub: SubRequest, device: PoolDevice) -> str | None:
        for owner, selectors in (
            (f"class {sub.class_name}", sub.class_selectors),
            (f"claim {self.claims[sub.claim]}", sub.selectors),
        ):
            for number, expression in enumerate(selectors):
                self.check_time()
                result = evaluate(expression, device.view)
                if isinstance(result, CELError):
                    if result.unmodelled:
                        subject = f"selector #{number} of {owner}"
                        raise NotJudgedError(not_modelled(subject, (result.text,)))
                    return f"{owner}: selector #{number}: {result.text}"
                if not result:
                    return None
        return ""


def allocate(requests: Requests, matches: DeviceMatches) -> list[DeviceResult] | None:
    """The devices that kube-scheduler would take. Raises AllocationError or TimeoutError."""
    least: Counter[int] = Counter()
    for position, request in enumerate(requests):
        claim = request[0].claim
        for sub in request:
            if sub.amount is None:
                _check_all_are_known(sub, matches)
        least[claim] += min(map(matches.amount, request))
        is_last = position + 1 == len(requests) or requests[position + 1][0].claim != claim
        if is_last and least[claim] > MAX_DEVICES_PER_CLAIM:
            raise AllocationError(
                f"claim {matches.claims[claim]}: number of requested devices {least[claim]} "
                f"exceeds the claim limit of {MAX_DEVICES_PER_CLAIM}"
            )
    return _Allocator(requests, matches, strict=True).run()


def could_allocate(requests: Requests, matches: DeviceMatches) -> bool:
    """For finding what to blame: a device that would cause an error counts as a match."""
    return _Allocator(requests, matches, strict=False).run() is not None


def _check_all_are_known(sub: SubRequest, matches: DeviceMatches) -> None:
    for pool in matches.node.pools:
        if not pool.complete or pool.duplicate:
            raise AllocationError(
                f"{_title(sub, matches)}: asks for all devices, but resource pool {pool} is "
                f"currently {'invalid' if pool.complete else 'being updated'}"
            )
        for at, error in matches.of(sub).items():
            if error and matches.node.devices[at].pool is pool:
                raise AllocationError(error)


def _title(sub: SubRequest, matches: DeviceMatches) -> str:
    return f"claim {matches.claims[sub.claim]}, request {sub.name.rpartition('/')[2]}"


class _Step(NamedTuple):
    sub: SubRequest
    at: int
    pinned: dict[Constraint, DeviceAttribute]
    """The value that each constraint has come to require."""


class _Allocator:
    """One backtracking search. Unless `strict`, it ignores invalid pools and selector errors."""

    def __init__(self, requests: Requests, matches: DeviceMatches, strict: bool) -> None:
        self._requests = requests
        self._matches = matches
        self._strict = strict
        self._devices = matches.node.devices
        self._steps: list[_Step] = []
        self._users: list[tuple[int, ...]] = [()] * len(self._devices)
        """For each device, the claims that this search has given it to."""
        self._invalid = [at for at, d in enumerate(self._devices) if strict and d.pool.duplicate]
        """Coming to one of these is an error, whether or not the device would do."""
        selected = [matches.of(sub) for sub in requests.subrequests]
        attributes = {each.attribute for each in requests.constraints}
        self._values = [{a: d.view.attribute(a) for a in attributes} for d in self._devices]
        kinds: dict[Hashable, int] = {}
        self._kinds = [
            kinds.setdefault(
                (device.taken, *self._values[at].values(), *[each.get(at) for each in selected]),
                len(kinds),
            )
            for at, device in enumerate(self._devices)
        ]

    def run(self) -> list[DeviceResult] | None:
        return [(s.sub, self._devices[s.at]) for s in self._steps] if self._meet(0) else None

    def _meet(self, position: int) -> bool:
        if position == len(self._requests):
            return True
        for sub in self._requests[position]:
            amount = self._matches.amount(sub)
            so_far = sum(step.sub.claim == sub.claim for step in self._steps)
            if not 0 < amount <= MAX_DEVICES_PER_CLAIM - so_far:
                continue
            usable = [at for at in self._matches.free(sub) if self._is_open(sub, at)]
            usable = sorted({*usable, *self._invalid})
            ways = self._all(sub, usable) if sub.amount is None else self._some(sub, usable, amount)
            for _ in ways:
                if self._meet(position + 1):
                    return True
        return False

    def _is_open(self, sub: SubRequest, at: int) -> bool:
        return sub.claim not in self._users[at] if sub.admin else not self._users[at]

    def _some(self, sub: SubRequest, usable: list[int], amount: int) -> Iterator[None]:
        """Yields with each set of `amount` devices taken, and gives it back when resumed."""
        if not amount:
            yield
            return
        self._matches.check_time()
        tried: set[Hashable] = set()
        for index, at in enumerate(usable):
            if self._strict:
                self._check_valid(sub, at)
            kind = (self._kinds[at], self._users[at])
            if kind not in tried and self._take(sub, at):
                tried.add(kind)
                yield from self._some(sub, usable[index + 1 :], amount - 1)
                self._give_back()

    def _all(self, sub: SubRequest, usable: list[int]) -> Iterator[None]:
        before = len(self._steps)
        for at in self._matches.of(sub):
            if at not in usable:
                break
            if not self._take(sub, at):
                if self._strict:
                    raise AllocationError(
                        f"{_title(sub, self._matches)}: cannot add device {self._devices[at]} "
                        "because a claim constraint would not be satisfied"
                    )
                break
        else:
            yield
        while len(self._steps) > before:
            self._give_back()

    def _check_valid(self, sub: SubRequest, at: int) -> None:
        """Faults count only once the search comes to the device."""
        pool = self._devices[at].pool
        if pool.duplicate:
            raise AllocationError(
                f"pool {pool.id[1]} is invalid: duplicate device name {pool.duplicate}"
            )
        if error := self._matches.of(sub)[at]:
            raise AllocationError(error)

    def _take(self, sub: SubRequest, at: int) -> bool:
        pinned = dict(self._steps[-1].pinned) if self._steps else {}
        for constraint in sub.constraints:
            value = self._values[at][constraint.attribute]
            if value is None or pinned.setdefault(constraint, value) != value:
                return False
        self._steps.append(_Step(sub, at, pinned))
        self._users[at] += (sub.claim,)
        return True

    def _give_back(self) -> None:
        at = self._steps.pop().at
        self._users[at] = self._users[at][:-1]
