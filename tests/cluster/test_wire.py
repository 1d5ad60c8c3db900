"""What is sent is what arrives, in few bytes."""

import pickle
from contextlib import ExitStack

import numpy as np
import pytest
import zmq

from oarlock.cluster.buffers import Attachments, taken_apart
from oarlock.cluster.frames import Frames
from oarlock.cluster.patches import change, patched
from oarlock.envs import ActionShape, Observation, Step, Team
from oarlock.envs.team import Image
from oarlock.sampling import Experience

COPIES, SIDE = 3, 32


def played(shape, stack, beside, steps=12):
    """Random frames, stacked ``stack`` deep along the channels, and ``beside`` other numbers."""
    rng, last = np.random.default_rng(0), shape[2] < shape[0]
    frame = [size // stack if axis == 2 * last else size for axis, size in enumerate(shape)]

    def seen(frames):
        pixels = np.concatenate(frames, axis=1 + 2 * last).reshape(COPIES, -1)
        others = rng.random((COPIES, beside), np.float32)
        return Observation(np.hstack([others, pixels]) if beside else pixels, state=others)

    frames = rng.integers(256, size=(stack, COPIES, *frame), dtype=np.uint8)
    obs, rollout = seen(frames), []
    for count in range(steps):
        frames = np.concatenate([frames[1:], rng.integers(256, size=frames[:1].shape, dtype="B")])
        ended = np.arange(COPIES) == count % 8 - 4
        following = final = seen(frames)
        if ended.any():
            frames[:, ended] = count
            following = seen(frames)
        zeros = np.zeros((COPIES, 1))
        rollout.append(Experience(obs, zeros, Step(following, zeros, zeros, ended, final), {}))
        obs = following
    return rollout


@pytest.mark.parametrize(
    ("shape", "stack", "told", "beside", "share"),
    [
        ((4, SIDE, SIDE), 4, 1, 0, 0.3),  # as Atari stacks them
        ((6, SIDE, SIDE), 2, 2, 0, 0.55),
        ((SIDE, SIDE, 12), 4, 4, 0, 0.3),
        ((SIDE, SIDE, 6), 2, 2, 5, 0.55),
        ((SIDE, SIDE, 3), 1, 1, 5, 1.1),
        ((3, SIDE, SIDE), 1, 1, 0, 1.1),
    ],
)
def test_a_frame_is_sent_once_and_as_bytes(shape, stack, told, beside, share):
    size, actions = int(np.prod(shape)), (ActionShape(1),)
    images = {"images": (Image(0, beside, shape),)} if beside else {"frame_shape": shape}
    team = Team(("agent",), (beside + size,), actions, **images)
    rollout, there, here = played(shape, stack, beside), Frames(team, told), Frames(team, told)
    for part in (rollout[:8], rollout[8:]):
        message = pickle.dumps(there.pack(part))
        arrived = here.unpack(pickle.loads(message))
        np.testing.assert_equal(arrived, part)
        np.testing.assert_equal(arrived[-1].step.final.state, part[-1].step.final.state)
        assert arrived[0].obs.values.dtype == part[0].obs.values.dtype
    assert len(message) < share * 4 * COPIES * size + 2000


def test_pixels_that_are_not_bytes_stay_as_they_are():
    team = Team(("agent",), (3074,), (ActionShape(1),), images=(Image(0, 2, (3, SIDE, SIDE)),))
    rollout = played((3, SIDE, SIDE), 1, 2, steps=3)
    rollout[1].obs.values[0, 9], rollout[2].obs.values[1, 9] = 0.5, np.nan
    np.testing.assert_equal(Frames(team, 1).unpack(Frames(team, 1).pack(rollout)), rollout)


@pytest.mark.parametrize("seed", range(20))
def test_a_patch_gives_the_same_bits_and_is_small_where_few_changed(seed):
    rng = np.random.default_rng(seed)
    old = np.zeros((rng.integers(1, 5), rng.integers(2000, 2200)), np.float32)
    moved = rng.random(old.shape) < [0, 0.001, 0.2, 0.4, 1][seed % 5]
    new = np.where(moved, rng.choice(np.float32([-0.0, np.nan, 1]), old.shape), old)
    message = pickle.dumps(change(new, old))
    assert patched(old.copy(), pickle.loads(message)).tobytes() == new.tobytes()
    assert len(message) < (8 * moved.sum() if moved.mean() < 0.25 else new.nbytes) + 400


def test_what_cannot_be_compared_is_sent_whole():
    x = np.zeros((64, 64), np.float32)
    odd = np.zeros(4099, np.uint8)
    pairs = (x, x[:]), (x, None), ([1], [1]), (x, x.astype("i")), (x.T, x.copy()), (odd, odd.copy())
    for new, old in pairs:
        assert change(new, old) is new


def test_attachments_ride_on_one_message_and_leave_its_frames_alone():
    value = {"weights": np.arange(300_001.0), "turned": np.eye(99).T, "small": np.ones(3)}
    with ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        here, there = (Attachments(stack.enter_context(context.socket(zmq.PAIR))) for _ in "ab")
        here.socket.bind("inproc://pair")
        there.socket.connect("inproc://pair")
        parcel = here.put(value)
        for frames in ([b"call", b""], [b"plain"]):
            here.send_multipart(frames)
            assert there.recv_multipart() == frames
        taken = there.take(parcel)
    np.testing.assert_equal(taken, value)
    assert len(parcel.pickled) < 1000
    assert taken["weights"].flags.writeable


@pytest.mark.parametrize(
    "array",
    [np.arange(6).reshape(2, 3).T, np.array(0.5), np.zeros((0, 2), bool), np.array([{"a": 1}])],
)
def test_a_small_array_travels_in_the_pickle_and_arrives_once(array):
    parcel, large = taken_apart([array, array])
    first, second = pickle.loads(parcel.pickled)
    np.testing.assert_array_equal(first, array, strict=True)
    assert (large, first is second, first.flags.writeable) == ([], True, True)
