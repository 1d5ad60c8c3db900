"""Starts a new run's agent from another's weights."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
from paddle.nn import Layer

from oarlock.agents import Agent, Learner
from oarlock.agents.off_policy import HasTarget
from oarlock.bridge.pdparams import read_pdparams
from oarlock.config.schema import Config, InitSection
from oarlock.envs import EnvBatch, Team
from oarlock.errors import InputError, suggest
from oarlock.models import ActorModel, DQNModel, MADDPGModel, MAPPOModel
from oarlock.models.sharing import like_agents, traits_of
from oarlock.runs import storage
from oarlock.runs.claim import is_run
from oarlock.runs.run import Run, found_in, policy_file, read_learners, team_difference
from oarlock.state import Stateful
from oarlock.training import value_statistics
from oarlock.training.cloning import imitate, is_imitated

Weights = dict[str, np.ndarray]
_STATISTICS = "obs_normaliser."
_ACTOR = ("actor.", "sub_policies.", "log_std")  # name prefixes of the actors' weights


def _is_stacked(model: Any) -> bool:
    """Whether the actors' weights are stacked as [weight sets, ...]."""
    if isinstance(model, DQNModel):
        return model.trunk is None
    return isinstance(model, ActorModel | MADDPGModel | MAPPOModel)


def start_from(learner: Learner, envs: EnvBatch, config: Config, search: Sequence[Path]) -> None:
    agent, path = learner.agent, found_in(config.init.policy or "", search)
    copies, folder = _copies_of_model(agent), path if path.is_dir() else path.parent
    try:
        if is_run(folder) and is_imitated(Run(folder), config, envs):
            imitate(agent, envs, config, path)
        else:
            _take_weights(
                learner,
                config.agent_team(envs.team) if envs.team.seats else envs.team,
                config.init,
                path,
            )
    except InputError as error:
        raise InputError(f"init.policy={config.init.policy}: {error}") from None
    for source, copy in copies:
        copy.set_state_dict(source.state_dict())
    algorithm = agent.alg  # a target may not start as an exact copy, as in PARL
    if isinstance(algorithm, HasTarget) and "decay" in signature(algorithm.sync_target).parameters:
        algorithm.sync_target(decay=0)


def _take_weights(learner: Learner, team: Team, init: InitSection, path: Path) -> None:
    agent, (file, trained) = learner.agent, _source(path, team)
    is_ours = file.suffix == ".safetensors"
    whole = theirs = (storage.read_arrays if is_ours else read_pdparams)(file)
    ours = agent.get_weights()
    normalised = [any(name.startswith(_STATISTICS) for name in w) for w in (theirs, ours)]
    if normalised[0] != normalised[1]:
        wanted = str(normalised[0]).lower()
        raise InputError(f"Its weights are for normalise_obs={wanted}: set that.")
    for name in init.agents:
        if name not in team.names:
            raise InputError(f"No agent is {name!r}. {suggest(name, team.names)}")
    if trained != team:
        theirs = for_another_team(agent, team, theirs, trained, init.agents)
    elif init.agents and set(init.agents) != set(team.names):
        theirs = _some_actors(agent, team, init.agents, theirs, team)
    elif _is_stacked(agent.alg.model) and _shapes(theirs) != _shapes(ours):
        theirs = _some_actors(agent, team, team.names, theirs, team)
        logging.getLogger("oarlock").warning(
            "Only the actors of %s are taken: its model is built differently.", path
        )
    agent.set_weights(theirs)
    if is_ours and theirs is whole:  # the critics were loaded too
        value_statistics.give(learner, value_statistics.of_file(file))


def _copies_of_model(agent: Agent) -> list[tuple[Layer, Layer]]:
    """Finds target networks: (source, copy) for each outside layer equal to a model sublayer."""
    parts = agent.alg.model.sublayers(include_self=True)
    by_content: dict[bytes, Layer] = {}
    for part in filter(_is_random, parts):  # any two new LayerNorms are equal, copies or not
        by_content.setdefault(_content(part), part)
    pairs, seen = [], {id(part) for part in parts}
    waiting = [agent]
    while waiting:
        held: Any = waiting.pop()
        if id(held) in seen:
            continue
        seen.add(id(held))
        if isinstance(held, Layer):
            source = by_content.get(_content(held))
            pairs += [] if source is None else [(source, held)]
            waiting += held.children() if source is None else []
        elif isinstance(held, dict):
            waiting += held.values()
        elif isinstance(held, list | tuple):
            waiting += held
        elif held is agent.alg or isinstance(held, Stateful):
            waiting += vars(held).values()
    return pairs


def _is_random(layer: Layer) -> bool:
    return any(np.unique(tensor.numpy()).size > 1 for tensor in layer.state_dict().values())


def _content(layer: Layer) -> bytes:
    digest = hashlib.sha256()
    for name, tensor in layer.state_dict().items():
        digest.update(f"{name}{list(tensor.shape)}".encode() + tensor.numpy().tobytes())
    return digest.digest()


def _source(path: Path, team: Team) -> tuple[Path, Team]:
    """The weights file and its team. A file outside any run is assumed to be for ``team``."""
    if path.is_dir() or (path.parent / "run.json").exists():
        run = Run(path if path.is_dir() else path.parent)
        team, path = read_learners(run), policy_file(run) if path.is_dir() else path
    return path, team


def _shapes(weights: Weights) -> dict[str, tuple[int, ...]]:
    return {name: values.shape for name, values in weights.items()}


def _actor_of_each_agent(team: Team, actors: int) -> Sequence[int]:
    if actors == len(team):
        return range(actors)
    for seen in (replace(team, action_bounds=()), team):  # format 1 ignored bounds
        with suppress(InputError):  # no two are alike
            if max(sets := like_agents(seen)) + 1 == actors:
                return sets
    raise InputError(f"It has {actors} actors, and this team has {len(team)} agents.")


def for_another_team(
    agent: Agent, team: Team, theirs: Weights, trained: Team, names: Sequence[str] = ()
) -> Weights:
    """The agent's weights, with the actors of ``trained`` for all of ``team``, or for ``names``."""
    alike = replace(trained, state_size=team.state_size, fixed_size=team.fixed_size) == team
    if alike and not names and _shapes(theirs) == _shapes(agent.get_weights()):
        return theirs  # only the state differs, which this model does not read
    try:
        if not _is_stacked(agent.alg.model):
            raise InputError("Only the built-in models for teams can change their team.")
        return _some_actors(agent, team, names or team.names, theirs, trained)
    except InputError as error:
        difference = team_difference(trained, team)
        raise InputError(f"It was trained for another team: {difference}. {error}") from None


def _teachers(team: Team, names: Sequence[str], trained: Team) -> dict[int, list[int]]:
    """Maps each named agent to its sources in ``trained``: the same name, or all like agents."""
    if not (team.action_bounds and trained.action_bounds):  # format 1 stored no bounds
        team, trained = (replace(each, action_bounds=()) for each in (team, trained))
    ours, kinds, teachers = traits_of(team), dict[Any, dict[str, int]](), {}
    for index, traits in enumerate(traits_of(trained)):
        kinds.setdefault(traits, {})[trained.names[index]] = index
    for name in names:
        index = team.names.index(name)
        if not (like := kinds.get(ours[index])):
            raise InputError(
                f"No agent there is like {name}, which observes {team.obs_sizes[index]} values: "
                "its spaces must stay the same, and its name but for a trailing number."
            )
        teachers[index] = [like[name]] if name in like else [*like.values()]
    return teachers


def _statistics(weights: Weights, columns: Sequence[slice]) -> Weights:
    """The observation statistics of one agent, or those pooled over several like agents."""
    keys = [f"{_STATISTICS}{name}" for name in ("count", "mean", "variance")]
    if keys[0] not in weights or len(columns) == 1:
        return {key: weights[key][columns[0]] for key in keys if key in weights}
    count, mean, variance = (np.array([weights[key][own] for own in columns]) for key in keys)
    share = np.where(count.any(axis=0), count, 1)
    centre = np.average(mean, axis=0, weights=share)
    spread = np.average(variance + (mean - centre) ** 2, axis=0, weights=share)
    return dict(zip(keys, (count.mean(axis=0), centre, spread), strict=True))


def _some_actors(
    agent: Agent, team: Team, names: Sequence[str], theirs: Weights, trained: Team
) -> Weights:
    """Our weights, with these agents' actors and statistics from ``theirs``."""
    model, weights = agent.alg.model, agent.get_weights()
    if not (_is_stacked(model) and "actor.bias_0" in theirs):
        raise InputError(
            "Only the built-in models for teams can take some agents: leave out init.agents."
        )
    teachers, sets = _teachers(team, names, trained), len(theirs["actor.bias_0"])
    actors = [
        {k: v.shape[1:] for k, v in w.items() if k.startswith(_ACTOR)} for w in (theirs, weights)
    ]
    for key in {**actors[1], **actors[0]}:
        if actors[0].get(key) != actors[1].get(key):
            there, here = (list(each[key]) if key in each else "absent" for each in actors)
            raise InputError(f"The actors differ in shape: {key} is {there} there and {here} here.")
    their_actors, sources = _actor_of_each_agent(trained, sets), {}
    for index, like in teachers.items():
        sources[index], *others = {their_actors[each] for each in like}
        if others:
            raise InputError(
                f"{team.names[index]} has no weights in that run, and its like agents share no "
                "actor to copy. Train that run with share_actor=true."
            )

    targets = model.actor.layout.members[:, 0]
    for index, like in teachers.items():
        for other in np.flatnonzero(targets == targets[index]).tolist():
            if sources.get(other) != sources[index]:
                raise InputError(
                    f"{team.names[index]} would share its actor with {team.names[other]}, whose "
                    "weights are to be different: set share_actor=false."
                )
        for key in actors[0]:
            weights[key][targets[index]] = theirs[key][sources[index]]
        for key, values in _statistics(theirs, [trained.obs_slices[x] for x in like]).items():
            weights[key][team.obs_slices[index]] = values
    return weights
