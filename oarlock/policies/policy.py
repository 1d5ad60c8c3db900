"""A trained policy, read back from its run."""

import os
import sys
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.agents import Agent
from oarlock.backend import device as devices
from oarlock.config import Config
from oarlock.envs import Team
from oarlock.envs.codec import Codec
from oarlock.envs.sides import learning_team
from oarlock.errors import InputError
from oarlock.policies.cross_play import best_sides
from oarlock.policies.other_env import with_env_kwargs
from oarlock.runs import migrate, storage
from oarlock.runs.acting import Acting
from oarlock.runs.best import BestPolicies
from oarlock.runs.opponents import stored_opponents
from oarlock.runs.run import Run, code_folders, policy_file, read_codec
from oarlock.runs.scoring import PAST_ALL_SCHEDULES
from oarlock.runs.stored_config import read_config
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.joint_policy import Part, players_in, together, within
from oarlock.sampling.player import Player, start_episodes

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
        acting: Acting,
        device: str | None = None,
        learners: Team | None = None,
        others: Sequence[Part] = (),
    ) -> None:
        self.agent = agent
        self._codec, self._acting, self._device = codec, acting, device
        self._player, team = Player(agent, explore=acting.sample), codec.team
        needing = acting.masked if acting.always_masked else ()
        self._need_masks = [index for index, name in enumerate(team.names) if name in needing]
        own = within(team, learners or team, self._player)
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

    def predict(self, obs: Any, info: Any = None, agents: Collection[Any] | None = None) -> Any:
        """The action for an observation as the env gives it: for PettingZoo, dicts by agent.

        Pass ``info`` too if the env puts its action masks there, or ``{"action_mask": mask}`` if it
        gives them in another way. A policy that always had masks refuses to act without them.

        A stack of Box observations of a Gymnasium env gives a stack of actions. If agents can leave
        in mid-episode, pass ``agents=env.agents``: PettingZoo gives a last observation to those who
        must not act.

        A recurrent policy takes each call for the next step of an episode, until ``reset``. The
        rows of a stack are then envs side by side, each with its own memory, and not steps.

        Any number of threads may call it at once.
        """
        if agents is not None:
            obs = {agent: obs[agent] for agent in agents}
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
        with _ACTING, _on(self._device):
            action = self._act(mask_absent(self._codec.team, rows))
        if self._codec.is_batch(obs):
            return self._codec.decode_rows(action)
        return self._codec.decode(action, rows.alive)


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
            others += stored_opponents(run, config).parts(np.random.default_rng(seed))
        return Policy(agent, codec, acting, device, learning_team(codec.team, config.fixed), others)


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
    if config.fixed:
        names = learning_team(codec.team, config.fixed).names
        spaces = dict(zip(codec.team.names, codec.spaces.values(), strict=True))
        codec = Codec({name: spaces[name] for name in names}, by_name=True)
    chosen = dict.fromkeys(codec.team.names, policy_file(run, best))
    for agents, file in BestPolicies(run, config).of_sides() if best else ():
        chosen |= dict.fromkeys(agents, file)
    agents_of = {x: _trained_agent(run, config, x, sample, config.seed) for x in {*chosen.values()}}
    policies = {
        file: Policy(agent, codec, migrate.with_masks(acting, run, codec.team))
        for file, (agent, acting) in agents_of.items()
    }
    return [policies[file] for file in chosen.values()]


def _trained_agent(
    run: Run, config: Config, file: Path, sample: bool | None, seed: int
) -> tuple[Agent, Acting]:
    weights, notes = storage.read_arrays_and_notes(file)
    agent, acting = _new_agent(run, config, seed), Acting.from_notes(notes)
    agent.set_weights(weights)
    if sample is None and not migrate.ignores_eval_sample(run):
        sample = config.eval.sample
    acting = acting if sample is None else acting._replace(sample=sample)
    if acting.sample:
        agent.steps = PAST_ALL_SCHEDULES
    return agent, acting


def _new_agent(run: Run, config: Config, seed: int) -> Agent:
    team = learning_team(read_codec(run).team, config.fixed)
    return config.new_agent(team, np.random.SeedSequence(seed), code_folders(run))


def _on(device: str | None) -> AbstractContextManager[None]:
    return devices.placed(device) if device else nullcontext()
