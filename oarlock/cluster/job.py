"""What runs in a cluster's job: the same Worker as in process, built from the run's config."""

import logging
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle

from oarlock.backend import device
from oarlock.cluster import user_files
from oarlock.cluster.buffers import Attachments
from oarlock.cluster.frames import Frames
from oarlock.cluster.patches import patched
from oarlock.cluster.shared_memory import SharedMemory
from oarlock.config import Config
from oarlock.config.building_envs import build_envs, env_code
from oarlock.config.checking import check
from oarlock.config.stored_arrays import stored_arrays
from oarlock.errors import InputError
from oarlock.imports import import_source
from oarlock.runs.opponents import Opponents, unstacked_codec
from oarlock.runs.stored_policy import StoredPolicy
from oarlock.runs.workers import new_worker, own_past
from oarlock.sampling.global_seed import generators, global_seed, restore_generators, seed_paddle
from oarlock.sampling.joint_policy import in_whole_team
from oarlock.sampling.player import Player
from oarlock.sampling.pool import without_networks
from oarlock.sampling.worker import Worker
from oarlock.state.changes import with_new_settings

Frozen = Mapping[str, StoredPolicy]  # the run's frozen opponents, by their patterns


class JobSpec(NamedTuple):
    """All that a job needs to build a worker. The paths are those of the learner's machine."""

    keys: dict[str, Any]
    search: list[Path]
    folder: Path
    import_folders: list[Path]
    sent: bool  # whether the job has copies of the files, or shares the learner's
    action_bounds: Any = None  # from the learner's team; they decide which agents share an actor
    frozen: Frozen | None = None


class Failure(NamedTuple):
    """An exception returned as a value. Raising it would end the job before it replied."""

    text: str
    blames_input: bool


def prepare(
    config: Config, search: Sequence[Path], frozen: Frozen | None = None
) -> tuple[JobSpec, dict[str, bytes | None]]:
    """The spec for a run's workers, and the files that they need."""
    names = [config.algorithm, *config.outside_code(), *env_code(config), *config.scripts()]
    sources = {name: name.rpartition(":")[0] for name in names if ":" in name}
    keys = config.model_dump(exclude={"cluster"})
    for array in stored_arrays(keys):  # it then travels with its name
        array.read()
    by_file = {name: _by_file(name, source, search) for name, source in sources.items()}
    frozen, theirs = dict(frozen or {}), list[str]()
    for pattern, policy in frozen.items():
        names = [
            name
            for name in (policy.keys["algorithm"], *policy.config.outside_code())
            if ":" in name
        ]
        found = {name: _by_file(name, name.rpartition(":")[0], policy.search) for name in names}
        frozen[pattern] = policy._replace(keys=_renamed(policy.keys, found))
        theirs += [name.rpartition(":")[0] for name in found.values()]
    path = [Path(entry).absolute() for entry in sys.path]
    spec = JobSpec(_renamed(keys, by_file), list(search), Path.cwd(), path, False, frozen=frozen)
    if config.cluster.address is None:
        return spec, {}
    options = [value for key, value in keys.items() if key.endswith("kwargs")]
    options += [wrapper.kwargs for wrapper in config.env.wrappers]
    options += [policy.keys.get("model_kwargs") for policy in frozen.values()]
    folders = [*search, *(folder for policy in frozen.values() for folder in policy.search)]
    own = user_files.UserFiles(
        [*sources.values(), *theirs], [config.env.kwargs, *options], config.cluster.files, folders
    )
    spec = spec._replace(import_folders=own.import_folders, sent=True)
    files = own.read()
    if listing := own.listing():
        logging.getLogger("oarlock").warning(
            "These files go to the cluster at %s:\n%s", config.cluster.address, listing
        )
    return spec, files


def _by_file(name: str, source: str, search: Sequence[Path]) -> str:
    """Rewrites a ``file.py:name`` or ``__main__:name`` reference with an absolute path.

    Another process has a different home folder and a different ``__main__``.
    """
    if source != "__main__" and not source.endswith(".py"):
        return name
    file = getattr(import_source(source, search), "__file__", None)
    if file is None or not Path(file).is_file():
        raise InputError(f"Workers cannot import {name}, which is in no file. Move it into one.")
    return f"{Path(file).absolute()}:{name.rpartition(':')[2]}"


def _renamed(keys: Any, names: dict[str, str]) -> Any:
    if isinstance(keys, dict):
        return {key: _renamed(value, names) for key, value in keys.items()}
    if isinstance(keys, list | tuple):
        return type(keys)(_renamed(value, names) for value in keys)
    return names.get(keys, keys) if isinstance(keys, str) else keys


def build_worker(
    config: Config,
    seed: np.random.SeedSequence,
    search: Sequence[Path],
    action_bounds: Any = None,
    frozen: Frozen | None = None,
) -> Worker:
    """Builds the envs and an agent to act in them, each with its own random stream."""
    agent_seed, *others = seed.spawn(3)
    env_seed, paddle_seed = (int(other.generate_state(1)[0]) for other in others)
    paddle.seed(paddle_seed)
    whole = build_envs(config, config.env.copies, search)
    opponents = Opponents(config.fixed, frozen or {}, whole.codec, unstacked_codec(whole), search)
    team = config.agent_team(whole.team)
    team = team if action_bounds is None else replace(team, action_bounds=action_bounds)
    own, agent = (
        own_past(config, team, env_seed, search),
        config.new_agent(team, agent_seed, search),
    )
    envs = opponents.wrap_envs(whole, config.env.common_reward, own)
    return new_worker(config, envs, opponents, own, agent, team, env_seed)


class Sampler:
    """The object that lives in a job. A WorkerHandle calls its methods by name, through ``do``."""

    def do(self, method: str, *arguments: Any) -> Any:
        action: Callable[..., Any] = getattr(self, f"_{method}")
        try:
            return action(*arguments)
        except InputError as error:
            return Failure(str(error), blames_input=True)
        except (Exception, SystemExit) as error:
            if isinstance(error, FileNotFoundError):
                error.add_note("A standing cluster gets only the data that cluster.files names.")
            return Failure(traceback.format_exc().rstrip(), blames_input=False)

    def _start(self, spec: JobSpec, seed: np.random.SeedSequence, addresses: Any) -> Any:
        keys, search, folder, import_folders, sent, action_bounds, frozen = spec
        if sent:
            root = Path.cwd() / user_files.ROOT
            keys, folder = user_files.relocated(keys, root), user_files.placed(folder, root)
            search = [user_files.placed(path, root) for path in search]
            import_folders = [user_files.placed(path, root) for path in import_folders]
            frozen = {
                pattern: policy._replace(
                    keys=user_files.relocated(policy.keys, root),
                    search=[user_files.placed(path, root) for path in policy.search],
                )
                for pattern, policy in (frozen or {}).items()
            }
        os.chdir(folder)
        sys.path.extend(str(path) for path in import_folders if str(path) not in sys.path)
        config = check(keys, search)
        device.configure("cpu", 1, config.kernels, config.compile)
        self.lifetime = ExitStack()
        self.seed, self.rollouts = int(seed.generate_state(1)[0]), 0
        self.lifetime.enter_context(global_seed(self.seed))
        self.worker = build_worker(config, seed, search, action_bounds, frozen)
        self.agent: Any = self.worker.agent
        # Initial settings, for resuming.
        self.new_agent: Any = self.agent.state_dict() | {"alg": {}}
        seen, team = self.worker.envs.team, self.worker.team
        in_whole_team(seen, team, Player(self.agent))(
            self.worker.obs
        )  # so no rollout pays for compiling
        self.frames = Frames(team, config.env.frame_stack)
        self.weights: dict[str, Any] = {}
        self.inbox: Any
        self.outbox: Any
        self.inbox, self.outbox = map(SharedMemory.find, addresses)
        shares_memory = self.inbox.address is not None
        if attaches := Attachments.of_this_job is not None and not shares_memory:
            self.inbox = self.outbox = Attachments.of_this_job
        return team, shares_memory, attaches

    def _collect(self, weights: Any, run_steps: int, steps: int) -> Any:
        """``weights`` is a delta against the job's current weights, or None if unchanged."""
        if weights is not None:
            changes = self.inbox.take(weights).items()
            self.weights = {name: patched(self.weights.get(name), x) for name, x in changes}
            self.agent.set_acting_weights(self.weights)
        self.worker.agent.steps = run_steps
        self.rollouts += 1
        seed_paddle(self.seed, self.rollouts)
        rollout, returns = self.worker.collect(steps)
        return self.outbox.put((self.frames.pack(rollout), returns))

    def _save(self) -> dict[str, Any]:
        """The agent's state leaves out the networks, which the learner sends."""
        return {
            "agent": without_networks(self.worker.agent),
            "new_agent": self.new_agent,
            "worker": self.worker.state_dict(),
            "generators": generators(),
            "paddle": [self.seed, self.rollouts],
        }

    def _resume(self, state: dict[str, Any] | None, seed: int) -> str | None:
        agent = self.worker.agent
        if state is None:
            return self.worker.resume({}, seed)
        new = agent.state_dict()
        saved = state["agent"] | {"alg": new["alg"] | state["agent"]["alg"]}
        agent.load_state_dict(with_new_settings(saved, state["new_agent"], new))
        reason = self.worker.resume(state["worker"], seed)
        restore_generators(state["generators"])
        self.seed, self.rollouts = state.get("paddle", (seed + self.seed, 0))
        return reason

    def _close(self) -> None:
        self.worker.envs.close()
