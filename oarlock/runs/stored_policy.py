"""A run's policy, read into memory, to play some of the agents of any env that has them."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oarlock.config import Config
from oarlock.config.fixed import has_past
from oarlock.config.stored import check_stored
from oarlock.envs import Team
from oarlock.envs.codec import Codec
from oarlock.runs import migrate, storage
from oarlock.runs.acting import PolicyNotes
from oarlock.runs.run import Run, code_folders, codec_in, policy_file
from oarlock.runs.scoring import PAST_ALL_SCHEDULES, spare_agent, trained_agents
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.joint_policy import in_whole_team
from oarlock.sampling.player import Act, Player
from oarlock.sampling.pool import Past, SelfPlay

if TYPE_CHECKING:
    from oarlock.agents import Agent


class StoredPolicy(NamedTuple):
    """Plain data, which can be saved or sent to a cluster job. Its code is already trusted."""

    keys: dict[str, Any]
    about: dict[str, Any]  # run.json
    search: list[Path]
    weights: dict[str, np.ndarray]
    sample: bool

    @property
    def codec(self) -> Codec:
        return codec_in(self.about)

    @property
    def team(self) -> Team:
        """The one that its agent is built for."""
        return self.config.agent_team(self.codec.team)

    @property
    def trained(self) -> list[str]:
        """The names of the agents that it learned to play."""
        team = self.codec.team
        return np.array(team.names)[trained_agents(self.config, team)].tolist()

    def as_past(self, seed: np.random.SeedSequence) -> SelfPlay | None:
        """Where its run has ``past``, the policy itself plays those agents."""
        if not has_past(self.keys.get("fixed", {})):
            return None
        past = Past(lambda _: spare_agent(self.config, self.team, seed, self.search), 1, 1)
        past.add(self.weights, 0)
        return SelfPlay(self.team, past, self.sample)

    @property
    def config(self) -> Config:
        return check_stored(self.keys, self.search)

    def agent(self, seed: np.random.SeedSequence) -> "Agent":
        """A new agent with these weights. Does not advance the global RNGs."""
        from oarlock.backend import device

        with device.seeded(0), global_seed(0):
            agent = self.config.new_agent(self.team, seed, self.search)
        agent.set_weights(self.weights)
        return agent

    def player(
        self, whole: Team, seed: np.random.SeedSequence, agent: "Agent | None" = None
    ) -> Act:
        """A player on the rows of ``whole``. Reuses ``agent`` unless the policy samples."""
        if self.sample or agent is None:
            agent = self.agent(seed)
        if self.sample:
            agent.steps = PAST_ALL_SCHEDULES
        return in_whole_team(whole, self.team, Player(agent, explore=self.sample))


def run_of(path: Path) -> Run:
    """The run at ``path``, which may also be one of its weights files or checkpoints."""
    if _is_checkpoint(path):
        return Run(path.parent.parent)
    return Run(path.parent if path.suffix == ".safetensors" and not path.is_dir() else path)


def read_policy(
    path: Path, config: Config, sample: bool | None, best: bool = False
) -> StoredPolicy:
    """``path`` is as for ``run_of``, and ``config`` is that run's.

    With no ``sample`` the key ``eval.sample`` decides, or else how the policy was scored.
    """
    run, is_checkpoint = run_of(path), _is_checkpoint(path)
    file = (
        policy_file(run, best and not is_checkpoint) if is_checkpoint or path == run.path else path
    )
    weights, notes = storage.read_arrays_and_notes(file)
    choices = (sample, config.eval.sample, PolicyNotes.from_notes(notes).sample)
    sample = next(choice for choice in choices if choice is not None)
    policy = StoredPolicy(config.model_dump(), run._about, code_folders(run), weights, sample)
    if not is_checkpoint:
        return policy
    agent = policy.agent(np.random.SeedSequence(0))
    state = migrate.in_todays_layout(storage.read_state(path), agent.state_dict(), {})
    agent.load_state_dict(state["agent"])
    return policy._replace(weights=agent.get_weights())


def _is_checkpoint(path: Path) -> bool:
    return path.parent.name == "checkpoints" and bool(re.fullmatch(r"step-\d{12}", path.name))
