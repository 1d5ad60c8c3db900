"""Finds the smallest network that an export needs, and whether agents can act independently."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from oarlock.agents import A2CAgent, Agent
from oarlock.algorithms import SAC
from oarlock.backend import device
from oarlock.envs import Team
from oarlock.errors import InputError
from oarlock.models import ActionHead, Distribution, MAPPOModel, TeamModel, adapted

ALL = slice(None)
TRIED_ROWS, TRIED_STEPS = 16, 3

#: From observations and any hidden state, to scores and the next hidden state.
Step = Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor | None]]


class Actor(NamedTuple):
    """A function in Paddle ops, and which of its columns are the export's inputs and outputs."""

    model: paddle.nn.Layer
    step: Step
    obs_size: int
    initial: np.ndarray  # [hidden state's size]; empty without memory
    obs: slice = ALL
    action: slice = ALL
    state: slice = ALL


def actor_of(agent: Agent, team: Team, index: int | None, samples: bool) -> Actor:
    """Of the agent at ``index``, or of the whole team."""
    whole = _whole_team(agent, team)
    small = None if index is None else adapted(whole.model).alone(index)
    if index is not None and small is not None:
        alone = Actor(small, small.best_scores, team.obs_sizes[index], np.zeros(small.memory_size))
        rows = _random_rows(team, 0)
        own = rows[..., team.obs_slices[index]]
        # A subclass may override how actors act, so use the single-agent copy only if it matches.
        if _alike(
            _play(agent, alone, own), _play(agent, whole, rows)[..., team.action_slices[index]]
        ):
            return (
                alone._replace(step=_sampling(agent, small, team.only(index))) if samples else alone
            )
    if samples:
        whole = whole._replace(step=_sampling(agent, None, team))
    if index is None:
        return whole
    own_state = agent.state_slices[index] if agent.state_slices else ALL
    return whole._replace(
        obs=team.obs_slices[index], action=team.action_slices[index], state=own_state
    )


def communicates(agent: Agent, team: Team) -> bool:
    """Whether any agent's action depends on what the others observe.

    Agents may hear each other only when they are near, so small observations are tried too. A NaN
    shows a message even where it is multiplied by zero.
    """
    whole = _whole_team(agent, team)
    rows, others = _random_rows(team, 0), _random_rows(team, 1)
    probes = [(rows, others), (rows * 1e-3, others), (rows, np.full_like(others, np.nan))]
    return any(_hears(agent, whole, team, *probe) for probe in probes)


def _hears(agent: Agent, whole: Actor, team: Team, rows: np.ndarray, others: np.ndarray) -> bool:
    """Whether some agents act differently once the rest observe ``others`` in place of ``rows``."""
    usual = _play(agent, whole, rows)
    # Any two agents' indices differ in some bit, so splitting by each bit covers every pair.
    for bit in range((len(team) - 1).bit_length()):
        has_bit = np.arange(len(team)) >> bit & 1 == 1
        for kept in (has_bit, ~has_bit):
            changed = _play(agent, whole, np.where(kept.repeat(team.obs_sizes), rows, others))
            columns = kept.repeat(team.action_sizes)
            if not _alike(changed[..., columns], usual[..., columns]):
                return True
    return False


def _whole_team(agent: Agent, team: Team) -> Actor:
    initial = agent.initial_state(1)

    def step(obs: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if state is None:
            return agent.greedy(obs), None
        return agent.greedy_step(_with_global_state(agent, team, obs), state)

    return Actor(
        agent.alg.model, step, team.obs_size, np.zeros(0) if initial is None else initial[0]
    )


def _with_global_state(agent: Agent, team: Team, obs: Tensor) -> Tensor:
    """Appends a zero global state. Recurrent steps run the critics too, but ignore their values."""
    if not (isinstance(agent, A2CAgent) and agent.reads_state):
        return obs
    return paddle.concat([obs, paddle.zeros_like(obs[:, :1]).tile([1, team.state_size])], axis=1)


def _random_rows(team: Team, seed: int) -> np.ndarray:
    """Random inputs [steps, rows, obs_size], with values from 0 to 255 in uint8 images."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((TRIED_STEPS, TRIED_ROWS, team.obs_size), np.float32)
    for image in team.images:
        pixels = rows[..., team.obs_slices[image.agent]][..., image.columns]
        pixels[...] = rng.integers(256, size=pixels.shape) if image.is_bytes else pixels
    return rows


def _play(agent: Agent, actor: Actor, rows: np.ndarray) -> np.ndarray:
    state = device.tensor(np.tile(actor.initial, (TRIED_ROWS, 1))) if actor.initial.size else None
    scores = []
    with agent.acting():
        for obs in rows if actor.initial.size else rows[:1]:
            output, state = actor.step(device.tensor(obs), state)
            scores.append(output.numpy())
    return np.array(scores)


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    return np.allclose(one, other, rtol=0, atol=1e-5 * np.abs(other).max())


def _sampling(agent: Agent, small: TeamModel | None, team: Team) -> Step:
    """A step that adds noise to the scores, so that the greedy action is a sample of the policy."""
    head, algorithm = ActionHead(team.actions), agent.alg
    if isinstance(algorithm, SAC):
        policy = algorithm.model.policy if small is None else small.policy
        return lambda obs, _: (head.squash(_noisy(head, *policy(obs))), None)
    if not isinstance(agent, A2CAgent):
        raise InputError(
            f"This policy was scored with the exploration of {type(agent).__name__}, which an "
            "export cannot repeat. Pass --no-sample to export its best actions."
        )
    unroll = small.unroll_policy if isinstance(small, MAPPOModel) else partial(_unroll, agent, team)

    def step(obs: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor | None]:
        output, state = unroll(obs, state)
        policy = Distribution.of_policy(head, output)
        return _noisy(head, policy.output, policy.log_std), state

    return step


def _unroll(agent: A2CAgent, team: Team, obs: Tensor, state: Tensor | None) -> tuple[Any, Any]:
    model = agent.alg.model
    if state is None:
        return model.policy(
            obs.reshape([-1, *agent.frame_shape]) if agent.frame_shape else obs
        ), None
    output, _, state = model.unroll(_with_global_state(agent, team, obs), state, None)
    return output, state


def _noisy(head: ActionHead, output: Tensor, log_std: Tensor | None = None) -> Tensor:
    """Adds Gumbel noise to logits, and Gaussian noise to means."""
    shape, is_discrete = paddle.shape(output), paddle.assign(head.discrete.astype(np.float32))
    if head.any_discrete:
        output = output - (-paddle.rand(shape).clip(1e-20, 1 - 1e-7).log()).log() * is_discrete
    if not head.all_discrete and log_std is not None:
        output = output + log_std.exp() * paddle.randn(shape) * (1 - is_discrete)
    return output
