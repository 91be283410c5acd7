"""What must hold for any input: it is refused by name, or else it can be used."""

import io
import json
from contextlib import contextmanager
from functools import cache, partial

import msgspec

from scheduler_core import Explainer, InputError, build_engine, to_json
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.controllers.api_server import known_as
from scheduler_core.explain.explainer import time_of
from scheduler_core.framework.config import SchedulerConfig, dump_config, parse_config
from scheduler_core.model.pod import Pod
from scheduler_core.rebalance.planner import make_plan
from scheduler_core.rebalance.policy import parse_policy, policy_from
from scheduler_core.simulate import simulate
from scheduler_core.simulate.scenario import (
    Scenario,
    Step,
    parse_scenario,
    scenario_from,
    to_document,
)
from scheduler_core.simulate.verdict import verdict_of
from scheduler_core.snapshot import dumps, load_streams, loads
from scheduler_core.snapshot.files import LIMITS, Limits
from scheduler_core.state import ClusterState
from tests.fuzz.mutations import sample_text
from tests.support.builders.what_if import outcome_after

FILE = "fuzzed.file"
_DRAIN = Scenario(steps=(Step(drain="n1"),))


def parsed(parse, content):
    """What `parse` makes of it, or else the text of its error."""
    try:
        return parse(content, FILE)
    except InputError as error:
        assert error.file.startswith(FILE), error  # noqa: PT017 (most input raises nothing)
        return str(error)


def read_dump(content, name, limits=LIMITS):
    return load_streams([(io.BytesIO(content), name)], limits)


def read_in_chunks(content, chunk_bytes):
    return parsed(partial(read_dump, limits=Limits(chunk_bytes=chunk_bytes)), content)


def use_dump(content):
    """Each of these returns whether the input was accepted."""
    snapshot = parsed(read_dump, content)
    if isinstance(snapshot, str):
        return False
    assert loads(dumps(snapshot)) == snapshot
    state = _explain_every_pod(snapshot, _engine())
    with _refusal_by_place():
        _simulate(state, _engine(), time_of(snapshot), _DRAIN)
    with _refusal_by_place():
        msgspec.json.encode(
            make_plan(_policy(), AnalysisContext(state, _engine(), time_of(snapshot)))
        )
    return True


def use_config(content):
    config = parsed(parse_config, content)
    if isinstance(config, str):
        return False
    stored = dump_config(config)
    assert dump_config(parse_config(stored)) == stored
    with _refusal_by_place():
        engine = _untrusted(config)
        _simulate(_explain_every_pod(_cluster(), engine), engine, time_of(_cluster()), _DRAIN)
        return True
    return False


def use_policy(content):
    policy = parsed(parse_policy, content)
    if isinstance(policy, str):
        return False
    assert policy_from(json.loads(json.dumps(policy.document))) == policy
    with _refusal_by_place():
        state = ClusterState(_cluster().objects)
        msgspec.json.encode(
            make_plan(policy, AnalysisContext(state, _engine(), time_of(_cluster())))
        )
        return True
    return False


def use_scenario(content):
    scenario = parsed(parse_scenario, content)
    if isinstance(scenario, str):
        return False
    assert scenario_from(to_document(scenario)) == scenario
    with _refusal_by_place():
        engine = _untrusted(scenario.scheduler.applied_to(SchedulerConfig()))
        _simulate(ClusterState(_cluster().objects), engine, time_of(_cluster()), scenario)
        return True
    return False


@contextmanager
def _refusal_by_place():
    """Some flaws show only in use. The command then adds the file's name to the error."""
    try:
        yield
    except InputError as error:
        # A plugin that crashes on its arguments is reported as bad input, with that cause.
        if error.__cause__ or not (error.obj or error.field):
            raise


def _untrusted(config):
    """It calls no extender and loads no code, whatever the config has become."""
    return build_engine(config, trusted=False)


def _explain_every_pod(snapshot, engine):
    explainer = Explainer.of(snapshot, engine)
    for pod in snapshot.of(Pod):
        answer = to_json(explainer.explain(pod.key))
        msgspec.json.encode(answer)
        assert answer["verdict"]
        assert len(answer["nodes"]) == len(explainer.state.nodes)
    return explainer.state


def _simulate(state, engine, now, scenario):
    simulation = simulate(state, engine, now, scenario)
    assert set(map(known_as, simulation.state.waiting.values())) <= simulation.unschedulable.keys()
    outcome = outcome_after(simulation, scenario)
    assert verdict_of(scenario, outcome)
    msgspec.json.encode(outcome)


@cache
def _cluster():
    return read_dump(sample_text("cluster"), "cluster.yaml")


@cache
def _engine():
    return _untrusted(parse_config(sample_text("config")))


@cache
def _policy():
    return parse_policy(sample_text("policy"))
