"""Adapters for other packages' envs that already step many copies in one call."""

from collections.abc import Mapping
from typing import Any

from oarlock.envs.batch import EnvBatch
from oarlock.extras import require

PACKAGES = ("gymnax", "jaxmarl", "vmas")  # each is also an extra, and the prefix of its ids


def make_batched(
    env_id: str,
    copies: int,
    options: Mapping[str, Any],
    *,
    threads: int,
    time_limit: int | None,
    state: bool,
) -> EnvBatch:
    """Makes ``gymnax:NAME``, ``jaxmarl:NAME`` or ``vmas:NAME``."""
    package, _, name = env_id.partition(":")
    require(package, package, f"Env {env_id}")
    if package == "vmas":
        from oarlock.envs.batched.vmas import VmasBatch

        return VmasBatch(name, copies, options, threads, time_limit, state)

    from oarlock.envs.batched.jax_batch import JaxBatch, set_up_jax

    set_up_jax(threads)  # importing either package starts JAX
    if package == "gymnax":
        from oarlock.envs.batched.gymnax import GymnaxEnv

        return JaxBatch(GymnaxEnv(name, options), env_id, copies, time_limit, state)

    from oarlock.envs.batched.jaxmarl import make_jaxmarl

    return JaxBatch(make_jaxmarl(name, options), env_id, copies, time_limit, state)
