"""Steps a batch of envs with an exploring agent."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from oarlock.envs import EnvBatch, Observation
from oarlock.errors import InputError, note_raised_in_env
from oarlock.sampling.curriculum import Curriculum
from oarlock.sampling.experience import Experience, mask_absent, mask_absent_in_team
from oarlock.sampling.planned import Planner, RolloutInOneCall
from oarlock.sampling.player import Actor, Player
from oarlock.sampling.pool import Past

MOST_WAITING = 64  # steps of rewards buffered before they are added to the returns


class Worker:
    check_stop: Callable[[], None]  # unused here; for remote workers, which can block

    def __init__(
        self,
        envs: EnvBatch,
        agent: Actor,
        seed: int,
        curriculum: Curriculum | None = None,
        past: Past | None = None,
    ) -> None:
        self.envs, self.agent, self.copies = envs, agent, envs.copies
        self.team = envs.team  # that of the steps that it gives
        self._curriculum, self._past = curriculum, past
        self._prepare()
        self.player = Player(agent, explore=True)
        self.obs = mask_absent(envs.team, envs.reset(seed))
        self.returns = np.zeros((envs.copies, len(envs.team)))  # of the episodes under way
        self._points: list[np.ndarray] = []  # not yet in `returns`: adding in bulk is faster
        self._can_plan = isinstance(agent, Planner)
        self._whole: RolloutInOneCall | None = None

    def collect(self, steps: int) -> tuple[Sequence[Experience], list[np.ndarray]]:
        """``steps`` steps of every copy, and the returns [agents] of each episode that ended."""
        rollout, finished, team = [], [], self.envs.team
        player, began = self.player, self.agent.steps
        self._prepare()
        if self._can_plan and (whole := self._in_one_call(steps)):
            return whole
        for count in range(1, steps + 1):
            action, notes = player.act(self.obs)
            try:
                step = self.envs.step(action)
            except InputError as error:
                raise InputError(f"At step {began + count * self.copies:,}. {error}") from None
            except BaseException as error:
                note_raised_in_env(error)
                raise
            if step.obs.alive is not None or step.final.alive is not None:
                obs, final = mask_absent(team, step.obs), mask_absent_in_team(team, step.final)
                step = step._replace(obs=obs, final=final)
            rollout.append(Experience(self.obs, action, step, notes))
            self.obs = step.obs
            self._points.append(step.points.copy())
            any_ended = 1 in step.ended.tobytes()  # quicker than any()
            if any_ended or len(self._points) >= MOST_WAITING:
                self._add_points()
            if any_ended:
                finished.extend(self.returns[step.ended])
                self.returns[step.ended] = 0
                player.reset(step.ended)
        return rollout, finished

    def _in_one_call(self, steps: int) -> tuple[Sequence[Experience], list[np.ndarray]] | None:
        """The rollout, if the env and the agent can both be planned.

        An agent can be planned only once it has acted, so the first rollout is stepwise.
        """
        agent, whole = cast(Planner, self.agent), self._whole
        if not (whole and whole.acting and whole.length == steps):
            planned = self.envs.planned_steps(steps)
            whole = self._whole = None if planned is None else RolloutInOneCall(agent, planned)
        if whole is None:
            return None
        self._add_points()
        if result := whole.collect(self.obs, self.returns):
            self.obs = result[0][-1].step.obs
        return result

    def _prepare(self) -> None:
        """Brings the curriculum and the pool of past policies up to the agent's step."""
        if self._past:
            self._past.follow(self.agent, self.agent.steps)
        if self._curriculum:
            self._curriculum.follow(self.envs, self.agent.steps)

    def _add_points(self) -> None:
        for points in self._points:
            self.returns += points
        self._points = []

    def state_dict(self) -> dict[str, Any]:
        """If the envs cannot be saved, ``envs`` holds the reason as a string."""
        self._add_points()
        try:
            envs: dict[str, Any] | str = self.envs.state_dict()
        except TypeError as error:
            envs = str(error).rstrip(".")
        return ({"past": self._past.state_dict()} if self._past else {}) | {
            "envs": envs,
            "obs": list(self.obs[:3]),
            "state": self.obs.state,
            "returns": self.returns,
            "memory": self.player.hidden_state,
        }

    def resume(self, state: dict[str, Any], seed: int) -> str | None:
        """Continues the saved episodes. If it cannot, starts new ones and returns the reason."""
        self._add_points()
        if self._past and "past" in state:
            self._past.load_state_dict(state["past"])
        if self._curriculum:
            self._curriculum.follow(self.envs, self.agent.steps, again=True)
        reason = state.get("envs", "they were on a cluster's workers")
        if not isinstance(reason, str):
            try:
                self.envs.load_state_dict(state["envs"])
            except ValueError as error:
                reason = str(error).rstrip(".")
            else:
                self.obs = Observation._make([*state["obs"], state.get("state")])
                self.returns = state["returns"].copy()
                memory = state.get("memory")
                self.player.hidden_state = None if memory is None else memory.copy()
                return None
        self.obs = mask_absent(self.envs.team, self.envs.reset(seed))
        self.player.reset()
        return reason
