"""The keys of PQN, and how it is put together from them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import SeedSequence
from pydantic import Field

from oarlock.config import Count, Epsilon, Number, RolloutConfig, ScheduleSpec, Widths

if TYPE_CHECKING:
    from oarlock.agents import Agent, Learner, Rollout
    from oarlock.algorithms import Algorithm
    from oarlock.config import Task
    from oarlock.envs import Team
    from oarlock.models import Model


class PQNConfig(RolloutConfig):
    for_teams = learns_team_value = allows_overlap = True
    turns = "shared"
    may_change = ("learning_rate", "epsilon", "td_lambda", "epochs", "minibatches", "max_grad_norm")

    hidden: Widths | None = None
    """the widths of the dense layers. By default [128, 128]; one layer with `recurrent`, and [512]
    for frames"""
    rollout_steps: Count = Field(128, ge=1)
    td_lambda: Number = Field(0.65, ge=0, le=1)
    """the lambda of the Q(lambda) returns; 0 gives one-step targets"""
    epochs: Count = Field(4, ge=1)
    """passes over each rollout"""
    minibatches: Count = Field(4, ge=1)
    """updates in each pass over a rollout"""
    learning_rate: ScheduleSpec = {"start": 1e-3, "end": 0.0}  # noqa: RUF012 (pydantic copies it)
    """schedule: Adam's learning rate"""
    epsilon: Epsilon = None
    max_grad_norm: Number | None = Field(10.0, gt=0)
    """clips the whole model's gradient"""
    share_actor: bool = False
    """homogeneous agents share one network"""

    def usual_keys(self, task: "Task") -> dict[str, Any]:
        keys = self.usual_rollout(task, 512)
        return keys | (task.team_keys(one_value=True) if len(task.team) > 1 else {})

    def build_model(self, team: "Team", seed: SeedSequence) -> "Model":
        from oarlock.models import DQNModel

        usual = [512] if team.frame_shape else [128] if self.recurrent else [128, 128]
        return DQNModel(
            team,
            usual if self.hidden is None else self.hidden,
            norm="layer",
            normalise_features=True,
            convolutions=self.convolutions_for(team),
            seed=seed,
            **self.model_dump(include={"share_actor", "recurrent"}),
        )

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms.pqn import PQN

        return PQN(model, self.schedule(self.learning_rate)(0), self.max_grad_norm)

    def build_agent(self, team: "Team", seed: SeedSequence, search: Sequence[Path] = ()) -> "Agent":
        from oarlock.agents import EpsilonGreedy, ExploringAgent
        from oarlock.models import adapted

        self.require_discrete_actions(team)
        model_seed, algorithm_seed, agent_seed = seed.spawn(3)
        algorithm = self.new_algorithm(team, model_seed, algorithm_seed, search)
        epsilon = self.usual_epsilon() if self.epsilon is None else self.schedule(self.epsilon)
        agent = ExploringAgent(
            algorithm,
            EpsilonGreedy(epsilon),
            team,
            rates=[(algorithm.optimizer, self.schedule(self.learning_rate))],
            normaliser=self.new_normaliser(team, algorithm.model),
            seed=agent_seed,
        )
        if adapted(algorithm.model).action_head is None:  # PARL's models take frames in shape
            agent.frame_shape = team.frame_shape
        return agent

    def build_learner(self, agent: "Agent", team: "Team", seed: SeedSequence) -> "Learner":
        from oarlock.agents import RolloutLearner

        return RolloutLearner(agent, targets=self.targets, **self.learner_options(agent, team))

    def targets(self, rollout: "Rollout") -> dict[str, np.ndarray]:
        """Q(lambda): G = r + gamma (lambda G' + (1 - lambda) max Q(s'))."""
        from oarlock.algorithms import lambda_returns

        outcomes = rollout.reward, rollout.next_values, rollout.terminated, rollout.ended
        returns = lambda_returns(*outcomes, rollout.gamma, self.td_lambda)
        return {"target_values": returns}
