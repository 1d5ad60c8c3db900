"""What an env's process does: it holds some of the copies, and answers calls over two pipes."""

import logging
import os
import pickle
import random
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import BufferingHandler
from typing import IO, Any, NamedTuple

import gymnasium
import numpy as np
import psutil
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from oarlock.backend.streams import make_lenient
from oarlock.envs.adapter import Adapter
from oarlock.envs.batch import EnvBatch
from oarlock.envs.steps import Step
from oarlock.errors import InputError, env_fault

CLOSING_SECONDS = 3  # time allowed for the envs to close
# Starts a message that is a step's bare bytes, where others are pickles. Pickling the usual step
# would cost more than the rest of it.
BARE = b"\0"
is_child = False


class Share(NamedTuple):
    """How to make a process's copies."""

    make: Callable[[int], EnvBatch]
    first_copy: int
    copies: int
    seed: int  # of the global generators, while the copies are made
    # Env ids and names defined by the learner's main script, which this process does not run.
    registered: dict[str, Any]
    in_main: dict[str, Any]


class Reply(NamedTuple):
    result: Any
    error: BaseException | None
    warnings: list[str]


class Server:
    """Each method is a call that the learner can make."""

    envs: EnvBatch | None = None

    def open(self, pickled: bytes) -> dict[str, Any] | None:
        """What the learner needs to know of the envs, or None if they cannot be shared out."""
        share: Share = pickle.loads(pickled)
        gymnasium.registry.update(share.registered)
        vars(sys.modules["__main__"]).update(share.in_main)
        _seed_globals(share.seed)
        envs = self.envs = share.make(share.copies)
        if not isinstance(envs, Adapter):
            return None
        envs._first_copy = share.first_copy
        for env in envs.envs:
            _give_own_globals(env)
        about = {"name": envs.name, "limit": envs.episode_limit, "has_goals": envs.has_goals}
        about["hides_information"] = envs.hides_information
        return about | {"spaces": envs.codec.to_json()}

    def __getattr__(self, method: str) -> Any:
        return getattr(self.envs, method)


def serve(env_id: str, learner: int) -> None:
    global is_child
    is_child = True
    signal.signal(signal.SIGINT, lambda *_: None)  # the learner decides what Ctrl-C does
    incoming, outgoing = _take_pipes()
    make_lenient()
    if os.name != "posix":  # on POSIX, the learner starts a reaper
        threading.Thread(target=_end_after, args=(learner,), daemon=True).start()
    logger, heard, server = logging.getLogger("oarlock"), BufferingHandler(sys.maxsize), Server()
    logger.handlers, logger.propagate = [heard], False
    try:
        while call := receive(incoming):
            result, error, is_bare = None, None, False
            try:
                if is_bare := call.startswith(BARE):
                    result = server.step(
                        np.frombuffer(call[1:], np.float32).reshape(server.copies, -1)
                    )
                else:
                    method, arguments = pickle.loads(call)
                    result = getattr(server, method)(*arguments)
            except (Exception, SystemExit) as raised:
                error = _portable(raised, env_id)
            warnings = [record.getMessage() for record in heard.buffer]
            heard.flush()
            with suppress(OSError):  # the learner has gone
                if is_bare and result and not warnings and _is_usual(result):
                    send(outgoing, BARE + result.reward.tobytes() + result.obs.values.tobytes())
                else:
                    send(outgoing, Reply(result, error, warnings))
    finally:
        if server.envs is not None:
            server.envs.close()


def _is_usual(step: Step) -> bool:
    """Whether it has nothing but observations and rewards, and nobody's episode has ended."""
    extras = *step.obs[1:], step.score, step.measures
    is_over = 1 in step.ended.tobytes() + step.terminated.tobytes()
    return step.final is step.obs and not is_over and all(x is None for x in extras)


def send(pipe: IO[bytes], message: Any) -> None:
    content = message if type(message) is bytes else pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    pipe.write(len(content).to_bytes(8) + content)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes | None:
    """A message, or None once the other side has gone."""
    size = int.from_bytes(pipe.read(8))
    content = pipe.read(size)
    return content if 0 < size == len(content) else None


def _take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Moves the pipes off stdin and stdout, so that an env cannot read or print to them."""
    descriptors = os.dup(0), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):  # a fork that holds the pipes would hide our exit
        os.register_at_fork(after_in_child=lambda: [os.dup2(nothing, d) for d in descriptors])
    return os.fdopen(descriptors[0], "rb"), os.fdopen(descriptors[1], "wb")


def _end_after(learner: int) -> None:
    """Exits soon after the learner does. A hung env would never notice its input closing."""
    with suppress(psutil.NoSuchProcess):
        psutil.Process(learner).wait()
    time.sleep(CLOSING_SECONDS)
    os._exit(1)


def _portable(raised: BaseException, env_id: str) -> BaseException:
    """The error with its traceback as a note, of a class that the learner can unpickle."""
    if isinstance(raised, InputError):
        return InputError(str(raised))
    trace = "".join(traceback.format_exception(raised)).rstrip()
    error = env_fault(raised, env_id) if isinstance(raised, SystemExit) else raised
    if type(error).__module__ != "builtins" or not all(
        isinstance(a, str | int) for a in error.args
    ):
        notes = getattr(error, "__notes__", [])
        error = RuntimeError(f"{type(error).__name__}: {error}")
        error.__notes__ = notes
    error.add_note(f"In the env's process:\n{trace}")
    return error


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    set_bit_generator(np.random.MT19937(seed))


def _give_own_globals(env: Any) -> None:
    """Gives the env its own state of ``random`` and ``np.random``, which many envs draw from.

    Copies then do not affect each other's draws. Each episode's seed reseeds both generators, so
    such an env also resumes exactly.
    """
    reset, step, kept = env.reset, env.step, list[Any]()

    def keep(result: Any) -> Any:
        kept[:] = random.getstate(), get_bit_generator()
        return result

    def own_reset(*arguments: Any, **options: Any) -> Any:
        if options.get("seed") is not None:
            _seed_globals(options["seed"])
        return keep(reset(*arguments, **options))

    def own_step(action: Any) -> Any:
        random.setstate(kept[0])
        set_bit_generator(kept[1])
        return keep(step(action))

    env.reset, env.step = own_reset, own_step
