"""A trained policy, read back from its run."""

import os
import sys
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.agents import Agent
from oarlock.backend import device as devices
from oarlock.config import Config
from oarlock.config.fixed import has_past
from oarlock.envs import Observation, Team
from oarlock.envs.codec import Codec
from oarlock.envs.sides import members_of
from oarlock.errors import InputError
from oarlock.policies.chances import Chances
from oarlock.policies.cross_play import best_sides
from oarlock.policies.other_env import with_env_kwargs
from oarlock.runs import migrate, storage
from oarlock.runs.acting import PolicyNotes
from oarlock.runs.best import BestPolicies
from oarlock.runs.opponents import stored_opponents
from oarlock.runs.run import Run, code_folders, policy_file, read_codec
from oarlock.runs.scoring import PAST_ALL_SCHEDULES, trained_agents
from oarlock.runs.stored_config import read_config
from oarlock.runs.stored_policy import read_policy
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.joint_policy import Part, in_whole_team, together
from oarlock.sampling.player import Act, Player, start_episodes
from oarlock.sampling.players_state import players_in

# Acting sets a model's mode and the process's device for a moment, so threads take turns.
_ACTING = threading.RLock()


class Policy:
    """Acts in the env's own terms, for fixed agents too.

    ``agent`` is the Agent beneath, which works on the joint rows of the agents that learned.
    """

    def __init__(
        self,
        agent: Agent,
        codec: Codec,
        acting: PolicyNotes,
        device: str | None = None,
        learners: Team | None = None,
        others: Sequence[Part] = (),
    ) -> None:
        self.agent = agent
        self._codec, self._acting, self._device = codec, acting, device
        team, self._team = codec.team, learners or codec.team  # the second is the agent's
        needing = acting.masked if acting.always_masked else ()
        self._need_masks = [index for index, name in enumerate(team.names) if name in needing]
        own = in_whole_team(team, self._team, Player(agent, explore=acting.sample))
        self._memories: dict[int, list[Any]] = {}  # of agents that are asked one at a time
        self._act = together(team, [(np.ones(len(team), bool), own), *others])

    def _memory(self) -> np.ndarray | None:
        states = (player.hidden_state for player in players_in(self._act))
        return next((x for x in states if x is not None), None)

    def reset(self, ended: Any = None) -> None:
        """Starts an episode: clears a recurrent policy's memory, and does nothing to any other.

        If ``predict`` is given stacks, ``ended`` may say with a flag for each row which to clear.
        """
        memory = self._memory()
        if ended is not None and memory is not None:
            ended = np.atleast_1d(ended)
            if ended.shape != (len(memory),) or not np.isin(ended, (0, 1)).all():
                raise InputError(
                    f"reset takes a flag for each of the {len(memory)} rows that predict was last "
                    f"given, not {ended.tolist()!r:.80}."
                )
        start_episodes(self._act, ended)
        self._memories = {}

    def predict(
        self,
        obs: Any,
        info: Any = None,
        agents: Collection[Any] | None = None,
        *,
        agent: Any = None,
    ) -> Any:
        """The action for an observation as the env gives it: for PettingZoo, dicts by agent.

        With ``agent``, the observation, the info and the action are that one agent's own, as in a
        game of turns.

        Pass ``info`` too if the env puts its action masks there, or ``{"action_mask": mask}`` if it
        gives them in another way. A policy that always had masks refuses to act without them.

        A stack of Box observations of a Gymnasium env gives a stack of actions. If agents can leave
        in mid-episode, pass ``agents=env.agents``: PettingZoo gives a last observation to those who
        must not act.

        A recurrent policy takes each call for the next step of an episode, until ``reset``. The
        rows of a stack are then envs side by side, each with its own memory, and not steps.

        Any number of threads may call it at once.
        """
        codec = self._codec
        if agent is not None and codec.by_name:
            index = self._index(agent)
            rows = self._rows_of_one(index, obs, info)
            with _ACTING, _on(self._device), self._memory_of(index):
                return codec.decode_agent(index, codec.pack(self._act(rows)))[0]
        rows = self._rows(obs if agents is None else {key: obs[key] for key in agents}, info)
        with _ACTING, _on(self._device):
            action = self._act(mask_absent(codec.team, rows))
        return (
            codec.decode_rows(action) if codec.is_batch(obs) else codec.decode(action, rows.alive)
        )

    def probabilities(self, obs: Any, info: Any = None, *, agent: Any = None) -> np.ndarray:
        """The chance of each of an agent's discrete choices, which is 0 where it is masked.

        It takes one agent's own observation, and leaves any memory as it is. A policy that is not
        stochastic, such as DQN's, gives 1 for its best choice.
        """
        team, index = self._codec.team, self._index(agent)
        if not team.actions[index].choices or index not in members_of(self._team, team):
            raise InputError(
                f"{team.names[index]} has no discrete choices that this policy learned."
            )
        rows = self._rows_of_one(index, obs, info) if self._codec.by_name else self._rows(obs, info)
        with _ACTING, _on(self._device), self._memory_of(index), _giving_chances(self._act):
            chances = self._act(rows)[:, team.action_slices[index]][
                :, team.actions[index].continuous :
            ]
        groups = np.split(
            chances.astype(np.float64), np.cumsum(team.actions[index].choices)[:-1], 1
        )
        chances = np.hstack([group / group.sum(axis=1, keepdims=True) for group in groups])
        return chances if self._codec.is_batch(obs) else chances[0]

    def _index(self, agent: Any) -> int:
        names = self._codec.team.names
        if agent is None and len(names) > 1:
            raise InputError(f"Say whose observation it is, as in agent={names[0]!r}.")
        return (
            0
            if agent is None
            else names.index(agent)
            if agent in names
            else self._codec.index(agent)
        )

    def _rows_of_one(self, index: int, obs: Any, info: Any) -> Observation:
        key = self._codec.keys[index]
        return mask_absent(self._codec.team, self._rows({key: obs}, {key: info}))

    @contextmanager
    def _memory_of(self, index: int) -> Iterator[None]:
        """An agent that is left out of a step would lose its memory, except in a game of turns."""
        players = [] if self._codec.team.seats or not self._codec.by_name else players_in(self._act)
        kept = [player.hidden_state for player in players]
        for player, own in zip(players, self._memories.get(index, kept), strict=True):
            player.hidden_state = own
        yield
        self._memories[index] = [player.hidden_state for player in players]
        for player, state in zip(players, kept, strict=True):
            player.hidden_state = state

    def _rows(self, obs: Any, info: Any) -> Observation:
        rows = self._codec.encode(obs, info)
        for index in self._need_masks:
            if (rows.alive is None or rows.alive[0, index]) and self._codec.lacks_mask(index, info):
                raise InputError(_no_mask(self._codec, index))
        memory = self._memory()
        if memory is not None and len(memory) != len(rows.values):
            raise InputError(
                f"This policy remembers {len(memory)} episodes, one for each row, and was given "
                f"{len(rows.values)} observations. Call reset() before changing their number."
            )
        return rows


@contextmanager
def _giving_chances(act: Act) -> Iterator[None]:
    players = [(x, x.agent, copy(x.hidden_state)) for x in players_in(act)]
    try:
        for player, agent, _ in players:
            player.agent = Chances(agent)  # type: ignore[assignment, arg-type]
        yield
    finally:
        for player, agent, state in players:
            player.agent, player.hidden_state = agent, state


def _no_mask(codec: Codec, index: int) -> str:
    key, mask = codec.keys[index], "{'action_mask': mask}"
    who = f"Agent {key!r}" if codec.by_name else "This policy"
    info = f"{{{key!r}: {mask}, ...}}" if codec.by_name else mask
    return (
        f"{who} always had an action mask in training, and could take a forbidden action without "
        f"one. Give predict the env's info, or info={info}."
    )


def load(
    run: str | os.PathLike[str],
    *,
    best: bool = False,
    sample: bool | None = None,
    seed: int | None = None,
    trust: bool = False,
    device: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Policy:
    """The final policy of a run, or its latest if it was cut short. It needs no env.

    ``best`` takes the one that was evaluated highest; in a contest, each side's. It samples its
    actions if it was scored that way, unless ``sample`` says otherwise, and ``seed`` decides those
    draws. Somebody else's run needs ``trust=True`` if it names their code. ``device`` is
    as the config key; by default it is the process's own. With ``env_kwargs``, such as
    ``{"N": 50}``, it makes the env with those options too, and plays for that env's team.
    """
    run = Run(run)
    config = read_config(run, trust, needs_env=bool(env_kwargs))
    with with_env_kwargs(run, config, env_kwargs) as (run, config):
        device = device and choose_device(run, config, device)
        codec, seed = read_codec(run), config.seed if seed is None else seed
        with _on(device):
            agent, acting = _trained_agent(run, config, policy_file(run, best), sample, seed)
            others = best_sides(run, config, sample, seed) if best else []
            past = (
                read_policy(run.path, config, acting.sample, best).as_past(
                    np.random.SeedSequence(seed)
                )
                if has_past(config.fixed)
                else None
            )
            fixed, is_own = stored_opponents(run, config), trained_agents(config, codec.team)
            others += [
                (x & ~is_own, act) for x, act in fixed.parts(np.random.default_rng(seed), past)
            ]
        return Policy(agent, codec, acting, device, config.agent_team(codec.team), others)


def choose_device(run: Run, config: Config, device: str) -> str:
    """The device for a run's policy. Prints the choice if ``auto`` had a GPU to consider."""
    chosen, reason = devices.choose(
        str(device).lower(), lambda: _new_agent(run, config, 0).alg.model
    )
    if reason:
        print(f"Playing on {chosen}: {reason}.", file=sys.stderr)
    return chosen


def learned_policies(run: Run, config: Config, best: bool, sample: bool | None) -> list[Policy]:
    """One policy per learning agent, with that agent's weights. Fixed agents are left out."""
    codec = read_codec(run)
    team = config.agent_team(codec.team) if codec.team.seats else None
    if config.fixed:
        names = np.array(codec.team.names)[trained_agents(config, codec.team)].tolist()
        spaces = dict(zip(codec.team.names, codec.spaces.values(), strict=True))
        codec = Codec({name: spaces[name] for name in names}, True, takes_turns=team is not None)
    chosen = dict.fromkeys(codec.team.names, policy_file(run, best))
    for agents, file in BestPolicies(run, config).of_sides() if best else ():
        chosen |= dict.fromkeys(agents, file)
    agents_of = {x: _trained_agent(run, config, x, sample, config.seed) for x in {*chosen.values()}}
    policies = {
        file: Policy(agent, codec, migrate.with_masks(acting, run, codec.team), None, team)
        for file, (agent, acting) in agents_of.items()
    }
    return [policies[file] for file in chosen.values()]


def _trained_agent(
    run: Run, config: Config, file: Path, sample: bool | None, seed: int
) -> tuple[Agent, PolicyNotes]:
    weights, notes = storage.read_arrays_and_notes(file)
    agent, acting = _new_agent(run, config, seed), PolicyNotes.from_notes(notes)
    agent.set_weights(weights)
    if sample is None and not migrate.ignores_eval_sample(run):
        sample = config.eval.sample
    acting = acting if sample is None else acting._replace(sample=sample)
    if acting.sample:
        agent.steps = PAST_ALL_SCHEDULES
    return agent, acting


def _new_agent(run: Run, config: Config, seed: int) -> Agent:
    team = config.agent_team(read_codec(run).team)
    return config.new_agent(team, np.random.SeedSequence(seed), code_folders(run))


def _on(device: str | None) -> AbstractContextManager[None]:
    return devices.placed(device) if device else nullcontext()
