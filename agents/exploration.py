"""The ways to explore: noise on the best action, epsilon-greedy, and sampling the policy."""

from typing import Any, Protocol

import numpy as np
from paddle import Tensor

from oarlock.agents.noise import GaussianNoise
from oarlock.algorithms import OnPolicyAlgorithm
from oarlock.backend.compiled import compiled
from oarlock.compiler import compile
from oarlock.models import ActionHead, adapted
from oarlock.sampling.player import Notes
from oarlock.schedules import Schedule, as_schedule
from oarlock.state import Names, Stateful

Array = np.ndarray
#: Action rows, notes for the learner, and the next hidden state.
Choice = tuple[Array, Notes, Array | None]


class Explorer(Protocol):
    """What an exploration may use of its ``ExploringAgent``."""

    alg: Any
    rng: np.random.Generator
    steps: int
    warmup_steps: int
    head: ActionHead

    def run(self, method: Any, *arrays: Any) -> Any: ...
    def held(self, fresh: Array) -> Array: ...
    def scores(self, inputs: Array, hidden_state: Array | None) -> tuple[Array, Array | None]: ...


class Exploration(Stateful):
    """How an ``ExploringAgent`` chooses its actions in training."""

    def __call__(
        self, agent: Explorer, inputs: Array, mask: Array | None, hidden_state: Array | None
    ) -> Choice:
        """``inputs`` are the observations as the model takes them."""
        raise NotImplementedError(f"{type(self).__name__} lacks __call__().")

    def end_episodes(self, ended: Array | None = None) -> None:
        """Hears which env copies, [copies] bool, start a new episode; None means all."""


class ActionNoise(Exploration):
    """Adds ``noise`` to continuous actions, and draws discrete ones from their logits' softmax.

    ``scale`` multiplies both kinds of noise. Each agent of each copy gets any noise at all with the
    chance ``probability``.
    """

    saved_fields: Names = ("noise",)
    setting_fields: Names = ("scale", "probability")

    def __init__(
        self,
        noise: GaussianNoise | None = None,
        scale: float | Schedule = 1.0,
        probability: float = 1.0,
    ) -> None:
        self.noise = GaussianNoise() if noise is None else noise
        self.scale, self.probability = as_schedule(scale), probability

    def __call__(
        self, agent: Explorer, inputs: Array, mask: Array | None, hidden_state: Array | None
    ) -> Choice:
        output, hidden_state = agent.scores(inputs, hidden_state)
        head, rng = agent.head, agent.rng
        noise: Any = None
        if head.any_discrete:  # Gumbel noise
            noise = -np.log(-np.log(rng.random(output.shape, np.float32).clip(1e-20)))
        if not head.all_discrete:
            drift = self.noise(rng, output.shape)
            noise = drift if noise is None else np.where(head.discrete, noise, drift)
        noise = agent.held(noise)
        if self.probability < 1:
            is_noisy = rng.random((len(output), len(head.sizes))) < self.probability
            noise = noise * is_noisy[:, head.owner]
        _add_noise(output, np.asarray(noise), float(self.scale(agent.steps)), head.discrete)
        return head.choose(output, mask), {}, hidden_state

    def end_episodes(self, ended: Array | None = None) -> None:
        self.noise.reset(ended)


@compiled
def _add_noise(output: Array, noise: Array, scale: float, discrete: Array) -> None:
    """In place. Continuous actions are then clipped to [-1, 1], and a NaN stays."""
    noise, discrete = np.broadcast_to(noise, output.shape), np.broadcast_to(discrete, output.shape)
    for at in np.ndindex(output.shape):
        value = output[at] + np.float32(noise[at] * scale)
        output[at] = np.sign(value) if abs(value) > 1 and not discrete[at] else value


class EpsilonGreedy(Exploration):
    """With the chance ``epsilon``, each agent of each copy takes a random allowed action."""

    setting_fields: Names = ("epsilon",)

    def __init__(self, epsilon: float | Schedule = 0.05) -> None:
        self.epsilon = as_schedule(epsilon)

    def __call__(
        self, agent: Explorer, inputs: Array, mask: Array | None, hidden_state: Array | None
    ) -> Choice:
        q, hidden_state = agent.scores(inputs, hidden_state)
        head, rng = agent.head, agent.rng
        epsilon = 1 if agent.steps < agent.warmup_steps else self.epsilon(agent.steps)
        agents = len(head.sizes)
        drawn = rng.random((len(q), agents)), rng.random(q.shape, np.float32)
        chances = agent.held(np.concatenate(drawn, axis=1))
        # The largest allowed of random scores is a uniform draw.
        scores = np.where(chances[:, head.owner] < epsilon, chances[:, agents:], q)
        return head.choose(scores, mask), {}, hidden_state


class Sampling(Exploration):
    """Takes what the algorithm's ``sample(obs)`` gives. That also gets any mask."""

    def __call__(
        self, agent: Explorer, inputs: Array, mask: Array | None, hidden_state: Array | None
    ) -> Choice:
        output = agent.run(agent.alg.sample, inputs, *(() if mask is None else (mask,)))
        return agent.head.choose(output, mask), {}, hidden_state


class PolicySampling(Exploration):
    """Draws from an on-policy algorithm's policy, and notes the ``actions`` and ``values``.

    With ``log_probs`` it notes those too. For a lone agent's model the notes have PARL's shapes.
    """

    not_saved: Names = ("algorithm", "rng", "log_probs")  # the agent saves the first two

    def __init__(
        self, algorithm: OnPolicyAlgorithm, rng: np.random.Generator, log_probs: bool
    ) -> None:
        self.algorithm, self.rng, self.log_probs = algorithm, rng, log_probs

    def __call__(
        self, agent: Explorer, inputs: Array, mask: Array | None, hidden_state: Array | None
    ) -> Choice:
        return agent.run(self.draw, inputs, mask, hidden_state)

    @compile(any_model=False)
    def draw(
        self, obs: Tensor, mask: Tensor | None, hidden_state: Tensor | None
    ) -> tuple[Tensor, dict[str, Tensor], Tensor | None]:
        policy, values, hidden_state = self.algorithm.policy_and_values(obs, mask, hidden_state)
        actions = policy.sample(self.rng)
        notes = {"values": values}
        if self.log_probs:
            notes["log_probs"] = policy.log_prob(actions)
        if adapted(self.algorithm.model).action_head is None:
            notes = {name: x.flatten() for name, x in notes.items()}
        notes["actions"] = self.algorithm.in_parl_form(policy, actions)
        return policy.rows(actions).clip(-1, 1), notes, hidden_state
