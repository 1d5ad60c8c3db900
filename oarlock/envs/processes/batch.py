"""A batch whose copies are stepped in other processes, and behave as if they were in this one."""

import logging
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

from oarlock.backend.limits import require_memory
from oarlock.envs.batch import EnvBatch
from oarlock.envs.checks import check_action
from oarlock.envs.codec import Codec
from oarlock.envs.processes import child
from oarlock.envs.processes.handle import Handle
from oarlock.envs.steps import Observation, Step
from oarlock.errors import InputError

PROCESS_BYTES = 2**25  # a lower bound for Python with NumPy and Gymnasium
_log = logging.getLogger("oarlock")


def in_processes(
    make: Callable[[int], EnvBatch], env_id: str, copies: int, processes: int
) -> EnvBatch:
    """Each process calls ``make`` for its share of the copies, which is one or more."""
    if type(processes) is not int or processes < 0:
        raise InputError(f"env.processes must be a whole number from 0, not {processes!r}.")
    count = min(processes, copies)
    if child.is_child:
        raise InputError(
            f"Env {env_id}: importing its file starts a run. With env.processes, each process "
            'imports it, so put the run under `if __name__ == "__main__":`.'
        )
    require_memory(count * PROCESS_BYTES, f"{count} processes", "env.processes", in_process=False)
    batch = ProcessBatch(env_id, copies)
    try:
        if batch.open(make, count):
            return batch
    except BaseException:
        batch.close()
        raise
    batch.close()
    _log.warning("%s steps all its copies in one call, so env.processes is not used.", env_id)
    return make(copies)


class ProcessBatch(EnvBatch):
    """Steps and saves state just as an Adapter does, so a run can resume with any process count."""

    is_batched = False

    def __init__(self, name: str, copies: int) -> None:
        self.name, self.copies = name, copies
        self._handles: list[Handle] = []
        self._warned: set[str] = set()

    def open(self, make: Callable[[int], EnvBatch], count: int) -> bool:
        """Starts the processes. Returns False if this kind of env cannot be split among them."""
        edges = [self.copies * index // count for index in range(count + 1)]
        for first, stop in pairwise(edges):
            self._handles.append(Handle(self.name, slice(first, stop)))
        seed = zlib.crc32(np.random.get_state()[1])  # type: ignore[index]  # noqa: NPY002
        name, main = self.name.rpartition(":")[2], vars(sys.modules["__main__"])
        registered = {
            key: spec for key, spec in gymnasium.registry.items() if name in (key, spec.name)
        }
        named = re.findall(r"__main__:(\w+)", repr(make))
        in_main = {key: main[key] for key in named if key in main}
        shares = [
            child.Share(make, first, stop - first, seed, registered, in_main)
            for first, stop in pairwise(edges)
        ]
        try:
            pickled = [cloudpickle.dumps(share) for share in shares]
        except Exception as error:  # an object's own __reduce__ can raise anything
            raise InputError(
                f"Env {self.name} cannot be sent to other processes ({error}). Define it in a file "
                "of its own, or set env.processes=0."
            ) from error
        first, *others = self._call("open", pickled)
        if first is None:
            return False
        if any(other["spaces"] != first["spaces"] for other in others):
            raise InputError(f"Env {self.name}: its copies differ in their agents or spaces.")
        self.name, self.codec = first["name"], Codec.from_json(first["spaces"])
        self.team, self.episode_limit = self.codec.team, first["limit"]
        self.has_goals, self.hides_information = first["has_goals"], first["hides_information"]
        return True

    def reset(self, seed: int) -> Observation:
        return self._observation(self._call("reset", [seed] * len(self._handles)))

    def step(self, action: np.ndarray) -> Step:
        check_action(action, self)
        action = np.asarray(action, np.float32)
        for handle in self._handles:
            handle.send(child.BARE + action[handle.rows].tobytes())
        replies = self._replies()
        if all(type(reply) is bytes for reply in replies):
            return self._usual_step(replies, self._handles)
        steps: list[Step] = [
            self._usual_step([reply], [handle]) if type(reply) is bytes else reply
            for reply, handle in zip(replies, self._handles, strict=True)
        ]
        obs = self._observation([step.obs for step in steps])
        unchanged = all(step.final is step.obs for step in steps)
        scored = any(step.score is not None for step in steps)
        measures = [step.measures or {} for step in steps]
        names = dict.fromkeys(name for each in measures for name in each)
        return Step(
            obs,
            np.concatenate([step.reward for step in steps]),
            np.concatenate([step.terminated for step in steps]),
            np.concatenate([step.ended for step in steps]),
            obs if unchanged else self._observation([step.final for step in steps]),
            np.concatenate([step.points for step in steps]) if scored else None,
            {name: self._joined([each.get(name) for each in measures], 0) for name in names}
            or None,
        )

    def _usual_step(self, replies: Sequence[bytes], handles: Sequence[Handle]) -> Step:
        """From bare replies, which hold the rewards and then the observations."""
        agents, rewards, values = len(self.team), bytearray(), bytearray()
        for reply, handle in zip(replies, handles, strict=True):
            split = 4 * agents * (handle.rows.stop - handle.rows.start)
            rewards += reply[:split]
            values += reply[split:]
        reward = np.frombuffer(rewards, np.float32).reshape(-1, agents)
        obs = Observation(np.frombuffer(values, self.team.obs_dtype).reshape(len(reward), -1))
        return Step(obs, reward, np.zeros(reward.shape, bool), np.zeros(len(reward), bool), obs)

    def set_attributes(self, values: Mapping[str, float]) -> None:
        self._call("set_attributes", [values] * len(self._handles))

    def measure_info(self, keys: Sequence[str]) -> None:
        self._call("measure_info", [keys] * len(self._handles))

    def judge_goals(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = self._call("judge_goals", np.array_split(rows, len(self._handles)))
        rewards, ends = map(np.concatenate, zip(*parts, strict=True))
        return rewards, ends.astype(bool)

    def state_dict(self) -> dict[str, Any]:
        try:
            states = self._call("state_dict")
        except ChildProcessError as error:  # the next step raises it again
            raise TypeError(str(error)) from None
        histories = [state.pop("history") for state in states]
        lengths = np.concatenate([history["lengths"] for history in histories])
        # Each process keeps only as many recent steps as its longest episode, so pad at the front.
        kept = [
            (handle.rows, history["actions"])
            for handle, history in zip(self._handles, histories, strict=True)
            if len(history["actions"])
        ]
        actions = np.zeros(0)
        if kept:
            shape = (lengths.max(), self.copies, kept[0][1].shape[2])
            actions = np.zeros(shape, np.result_type(*(part for _, part in kept)))
        for rows, part in kept:
            actions[-len(part) :, rows] = part
        by_copy = {key: [item for state in states for item in state[key]] for key in states[0]}
        return by_copy | {"history": {"actions": actions, "lengths": lengths}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        def part(rows: slice) -> dict[str, Any]:
            actions, lengths = state["history"]["actions"], state["history"]["lengths"][rows]
            actions = actions[-lengths.max() :, rows] if lengths.max() else actions[:0]
            by_copy = {key: items[rows] for key, items in state.items() if key != "history"}
            return by_copy | {"history": {"actions": actions, "lengths": lengths}}

        self._call("load_state_dict", (part(handle.rows) for handle in self._handles))

    def close(self) -> None:
        for handle in self._handles:
            handle.hang_up()
        for handle in self._handles:
            handle.wait()

    def _call(self, method: str, *arguments: Iterable[Any]) -> list[Any]:
        """Calls all processes at once, each with its own item of ``arguments``."""
        for handle, *own in zip(self._handles, *arguments, strict=True):
            handle.send((method, own))
        return self._replies()

    def _replies(self) -> list[Any]:
        replies = [handle.reply() for handle in self._handles]
        for reply in replies:
            for warning in reply.warnings:
                if warning not in self._warned:
                    self._warned.add(warning)
                    _log.warning("%s", warning)
            if reply.error is not None:
                raise reply.error
        return [reply.result for reply in replies]

    def _observation(self, parts: Sequence[Observation]) -> Observation:
        return Observation(*(self._joined(field, True) for field in zip(*parts, strict=True)))

    def _joined(self, parts: Sequence[np.ndarray | None], default: float) -> Any:
        """The processes' rows as one array, with ``default`` for a process that gave none."""
        like = next((part for part in parts if part is not None), None)
        if like is None:
            return None
        whole = np.empty((self.copies, *like.shape[1:]), like.dtype)
        for handle, part in zip(self._handles, parts, strict=True):
            whole[handle.rows] = default if part is None else part
        return whole
