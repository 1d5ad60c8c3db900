"""From a config's ``env`` section to envs: the one way for training, scoring and workers."""

from collections.abc import Sequence
from pathlib import Path

from oarlock.config import Config
from oarlock.envs import EnvBatch, make_envs
from oarlock.envs.make import names_outside_code


def env_code(config: Config) -> list[str]:
    """The import strings of the env and its wrappers, where those name outside code."""
    names = [config.env.id, *(wrapper.id for wrapper in config.env.wrappers)]
    return [name for name in names if names_outside_code(name)]


def build_envs(
    config: Config,
    copies: int,
    search: Sequence[Path],
    *,
    threads: int = 1,
    reference: bool = False,
    render: bool = False,
) -> EnvBatch:
    """The options are those of ``make_envs``."""
    env = config.env
    return make_envs(
        env.id,
        copies,
        env.kwargs,
        reference=reference,
        search=search,
        threads=threads,
        render=render,
        **env.shaping(),
    )
