"""Acting, exploring and learning from NumPy, for DDPG and its relatives."""

import os
from typing import Any

import numpy as np
import paddle

from oarlock.agents.base import Agent
from oarlock.agents.noise import GaussianNoise
from oarlock.agents.normaliser import Normaliser
from oarlock.algorithms import DDPG
from oarlock.algorithms.batch import Losses
from oarlock.envs import ActionShape, Team
from oarlock.kernels.capture import Capture
from oarlock.models.actions import ActionHead
from oarlock.schedules import Schedule, as_schedule


class DDPGAgent(Agent):
    """Drives a DDPG or TD3. Observations and actions are joint rows: one, or a batch.

    ``sample`` acts at random for ``warmup_steps``. After that it adds ``noise`` to continuous
    actions, and draws discrete ones from the softmax of their logits. ``noise_scale`` multiplies
    both kinds of noise, and each agent of each copy gets any at all with ``noise_probability``.
    ``actor_lr`` and ``critic_lr``, if given, overrule the algorithm's. Schedules count the rows
    given to ``sample``.
    """

    not_saved = ("noise_scale", "_rates", "_head", "_capture")

    def __init__(
        self,
        algorithm: DDPG,
        *,
        noise: GaussianNoise | None = None,
        noise_scale: float | Schedule = 1.0,
        noise_probability: float = 1.0,
        warmup_steps: int = 0,
        actor_lr: float | Schedule | None = None,
        critic_lr: float | Schedule | None = None,
        normaliser: Normaliser | None = None,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        super().__init__(algorithm, normaliser)
        self.noise = GaussianNoise() if noise is None else noise
        self.noise_scale = as_schedule(noise_scale)
        self.noise_probability = noise_probability
        self.warmup_steps = warmup_steps
        self.rng = np.random.default_rng(seed)
        rates = ((algorithm.actor_optimizer, actor_lr), (algorithm.critic_optimizer, critic_lr))
        self._rates = [(adam, as_schedule(rate)) for adam, rate in rates if rate is not None]
        self._head: ActionHead | None = algorithm.head
        self._capture = Capture()

    def predict(self, obs: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """The policy's best action. ``mask``, shaped like the action, is false where forbidden."""
        output, head = self._policy(obs)
        action = head.choose(output, None if mask is None else np.atleast_2d(mask))
        return action[0] if np.ndim(obs) == 1 else action

    def sample(self, obs: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """An exploring action."""
        output, head = self._policy(obs)
        if self.steps < self.warmup_steps:
            output = self.rng.uniform(-1, 1, output.shape).astype(np.float32)
        else:
            output = output + self._noise(head, len(output))
            np.clip(output, -1, 1, out=output, where=~head.discrete)
        self.steps += len(output)
        action = head.choose(output, None if mask is None else np.atleast_2d(mask))
        return action[0] if np.ndim(obs) == 1 else action

    def end_episodes(self, ended: np.ndarray | None = None) -> None:
        self.noise.reset(ended)

    def learn(
        self,
        obs: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        next_obs: np.ndarray,
        terminal: np.ndarray,
        **optional: np.ndarray | None,
    ) -> Losses:
        """One update on a batch of transitions, which also feeds the normaliser."""
        for optimizer, rate in self._rates:
            optimizer.learning_rate = rate(self.steps)
        given = {name: values for name, values in optional.items() if values is not None}
        present, next_present = (self._present(given.get(name)) for name in ("mask", "next_mask"))
        if self.normaliser is not None:
            self.normaliser.update(obs, present)
        obs, next_obs = self._seen(obs, present), self._seen(next_obs, next_present)
        given |= {"obs": obs, "action": action, "reward": reward}
        given |= {"next_obs": next_obs, "terminal": terminal}
        critic_loss, actor_loss, td_error = self._capture.run(
            self._update, self.alg, given, self.alg._actor_is_due()
        )
        return Losses(
            critic_loss.item(), None if actor_loss is None else actor_loss.item(), td_error
        )

    def restore(self, save_path: str | os.PathLike[str], model: Any = None) -> None:
        """Loads saved weights into the model and its target, so that learning can go on."""
        super().restore(save_path, model)
        if model is None:
            self.alg.sync_target(decay=0)

    def _present(self, mask: np.ndarray | None) -> np.ndarray | None:
        """[batch, obs_size]: false for absent agents, whose mask allows them nothing at all."""
        team = getattr(self.alg.model, "team", None)
        if mask is None or not isinstance(team, Team) or np.shape(mask)[1:] != (team.action_size,):
            return None
        starts = [columns.start for columns in team.action_slices]
        return np.logical_or.reduceat(mask, starts, axis=1).repeat(team.obs_sizes, axis=1)

    def _update(self, **batch: paddle.Tensor) -> tuple[paddle.Tensor | None, ...]:
        fields = [batch.pop(name) for name in ("obs", "action", "reward", "next_obs", "terminal")]
        losses = self.alg.learn(*fields, **batch)
        return (*losses, losses.td_error)

    def _act(self, obs: paddle.Tensor) -> tuple[paddle.Tensor]:
        with self.acting():
            return (self.alg.predict(obs),)

    def _seen(self, obs: np.ndarray, present: np.ndarray | None = None) -> np.ndarray:
        """An absent agent's zeros stay zeros: standardised, they could be far out of range."""
        obs = obs if self.normaliser is None else self.normaliser(obs)
        return obs if present is None else obs * present

    def _policy(self, obs: np.ndarray) -> tuple[np.ndarray, ActionHead]:
        (output,) = self._capture.run(self._act, self.alg, {"obs": self._seen(np.atleast_2d(obs))})
        if self._head is None:  # a model written for PARL: one agent, continuous actions
            self._head = ActionHead([ActionShape(output.shape[1])])
        return output, self._head

    def _noise(self, head: ActionHead, rows: int) -> np.ndarray:
        noise = head.gumbel(self.rng, rows) if head.any_discrete else np.float32(0)
        if not head.all_discrete:
            noise = noise + self.noise(self.rng, (rows, head.size)) * ~head.discrete
        if self.noise_probability < 1:
            noisy = self.rng.random((rows, head.owner[-1] + 1)) < self.noise_probability
            noise = noise * noisy[:, head.owner]
        return np.asarray(noise * self.noise_scale(self.steps), np.float32)


class MADDPGAgent(DDPGAgent):
    """Drives a MADDPG or MATD3: one Agent acts and learns for the whole team, on joint rows."""
