"""Gymnasium's goal envs: an observation has ``achieved_goal`` and ``desired_goal``."""

from typing import Any, NamedTuple

import numpy as np

from oarlock.envs.codec import Codec
from oarlock.envs.inverse import field_values
from oarlock.envs.observations import Field
from oarlock.envs.values import as_flag, as_reward
from oarlock.envs.wrappers import method_of
from oarlock.errors import InputError


class GoalFields(NamedTuple):
    achieved: Field
    desired: Field


def goal_fields(codec: Codec) -> GoalFields | None:
    """None unless a lone agent observes both goals, in the same shape."""
    fields = {} if codec.by_name else {field.keys: field for field in codec._layouts[0].fields}
    achieved, desired = fields.get(("achieved_goal",)), fields.get(("desired_goal",))
    if achieved is None or desired is None:
        return None
    widths = {each.columns.stop - each.columns.start for each in (achieved, desired)}
    return GoalFields(achieved, desired) if len(widths) == 1 else None


def judged(env: Any, fields: GoalFields, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The env's reward for arriving at each row of observations, and whether it would terminate.

    It asks for one row at a time, since not every ``compute_reward`` takes a batch.
    """
    reward, ends = method_of(env, "compute_reward"), method_of(env, "compute_terminated")
    assert reward is not None
    pairs = list(zip(*(field_values(field, rows) for field in fields), strict=True))
    try:
        rewards = np.array([as_reward(reward(*pair, {}), "agent") for pair in pairs], np.float32)
        flags = [ends is not None and as_flag(ends(*pair, {}), "terminated") for pair in pairs]
    except KeyError as error:
        raise InputError(
            f"Hindsight has no info for a goal that was never pursued, and the env asks for "
            f"info[{error}]. Compute that from the goals alone, or set replay.hindsight=0."
        ) from error
    return rewards, np.array(flags)
