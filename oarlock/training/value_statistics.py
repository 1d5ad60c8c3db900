"""The statistics that scale a critic's outputs. They are saved and loaded with its weights."""

from pathlib import Path
from typing import Any

import numpy as np

from oarlock.agents import Learner, OffPolicyAgent, RolloutLearner
from oarlock.runs import migrate, storage

NOTE = "value_statistics"
_OF_REWARDS = ("sums", "end_sums", "largest", "terminates", "spread")


def of_learner(learner: Learner) -> dict[str, Any]:
    """As JSON, for the notes of a policy's file."""
    found: dict[str, Any] = {}
    if isinstance(learner, RolloutLearner) and learner.return_sums is not None:
        found["return_sums"] = learner.return_sums.tolist()
        found["centre"] = np.asarray(learner.centre).tolist()
    if isinstance(agent := learner.agent, OffPolicyAgent) and agent.reward_normaliser is not None:
        state = agent.reward_normaliser.state_dict()
        found["reward_normaliser"] = {k: np.asarray(state[k]).tolist() for k in _OF_REWARDS}
    return found


def of_file(path: Path) -> dict[str, Any]:
    return migrate.value_statistics(path, storage.read_arrays_and_notes(path)[1])


def give(learner: Learner, statistics: dict[str, Any]) -> None:
    """Loads the statistics that the learner uses. Reward statistics must match the agent count."""
    agent = learner.agent
    sums, rewards = statistics.get("return_sums"), statistics.get("reward_normaliser")
    if isinstance(learner, RolloutLearner) and learner.normalise_values and sums is not None:
        learner.return_sums = np.array(sums, np.float64)
        learner.centre = _array(statistics.get("centre"))
    normaliser = agent.reward_normaliser if isinstance(agent, OffPolicyAgent) else None
    if normaliser is not None and rewards and len(rewards["largest"]) == len(normaliser.largest):
        normaliser.sums, normaliser.largest = (
            np.array(rewards["sums"]),
            np.array(rewards["largest"]),
        )
        normaliser.end_sums = _array(rewards.get("end_sums"))
        normaliser.terminates = rewards["terminates"]
        normaliser.spread = (migrate.OLD_REWARD_STATISTICS | rewards)["spread"]


def _array(values: Any) -> np.ndarray | None:
    return None if values is None else np.array(values, np.float64)
