"""Spaces to rows and back, against hand-written rows."""

import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock.envs import ActionShape, Team
from oarlock.envs.codec import Codec
from oarlock.errors import InputError

VECTOR = Box(-np.inf, np.inf, (2,))
CHOICE = Discrete(3)
NESTED = Dict(
    [
        ("z", Box(np.array([[-np.inf, 0], [0, 0]]), np.inf, dtype=np.float64)),
        ("a", Tuple([Discrete(3, start=-1), MultiBinary(2)])),
        ("m", MultiDiscrete([2, 3], start=[5, 0])),
        ("action_mask", MultiBinary(3)),
    ]
)
NESTED_OBS = {
    "action_mask": [1, 0, 1],
    "m": np.array([6, 0]),
    "a": (1, np.int8([0, 1])),
    "z": np.array([[1.0, 2], [3, 4]]),
}


def lone(observation=VECTOR, action=CHOICE):
    return Codec({"agent": (observation, action)}, by_name=False)


def stored(codec):
    return Codec.from_json(json.loads(json.dumps(codec.to_json(), allow_nan=False, sort_keys=True)))


def test_nested_observation_by_hand():
    for codec in (lone(NESTED), stored(lone(NESTED))):
        obs = codec.encode(NESTED_OBS)
        assert obs.values.tolist() == [[1, 2, 3, 4, 0, 0, 1, 0, 1, 0, 1, 1, 0, 0]]
        assert obs.values.dtype == np.float32
        assert obs.mask.tolist() == [[True, False, True]]


def test_json_keeps_spaces_and_integer_names():
    agents = {
        7: (NESTED, MultiDiscrete([[2, 1]], np.int16, start=[[-3, 4]])),
        "b": (Box(0, 255, (4, 4, 3), np.uint8), Box(np.float32([0.1, -3]), np.float32([0.7, 9]))),
        "c": (MultiBinary([2, 2]), Discrete(4, start=2)),
    }
    again = stored(Codec(agents, by_name=True))
    assert again.spaces == agents
    np.testing.assert_array_equal(again.spaces["b"][1].low, agents["b"][1].low)
    with pytest.raises(InputError, match="damaged"):
        Codec.from_json({"agents": [{"name": "a"}]})


@pytest.mark.parametrize(
    ("space", "row", "expected"),
    [
        (Box(np.float32([0, -10]), np.float32([1, 30])), [0, 0.5], [0.5, 20]),
        (Box(0, 4, (2, 2), np.float64), [-1, 0, 1, 7], [[0, 2], [4, 4]]),
        (Box(0, 4, ()), [0.5], 3),
        (Box(-2, 8, (2,), np.int8), [0.15, -np.inf], [4, -2]),
        (Discrete(3, start=-1), [0.9, 0.1, 0.2], -1),
        (Discrete(3, dtype=np.int8), [0, 0, 1], 2),
        (MultiDiscrete([2, 3], np.int32, start=[1, -5]), [0, 1, 0, 0, 1], [2, -3]),
    ],
)
def test_actions_by_hand(space, row, expected):
    action = stored(lone(action=space)).decode(np.float32(row))
    np.testing.assert_array_equal(action, expected)
    assert action in space
    assert np.asarray(action).dtype == space.dtype


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    bounds=st.lists(st.floats(-6e4, 6e4), min_size=2, max_size=2).map(sorted),
    dtype=st.sampled_from([np.float16, np.float32, np.float64, np.int32]),
)
def test_rounding_never_leaves_the_box(bounds, dtype):
    space = Box(*np.array(bounds)[:, None].astype(dtype), dtype=dtype)
    rows = np.float32([[-1], [1], [0.99999994], [-0.99999994], [1.0000001], [0]])
    assert all(action in space for action in lone(action=space).decode_rows(rows))


def test_a_team_in_any_order_with_agents_missing():
    codec = Codec(
        {
            "a": (VECTOR, Box(0, 2, (1,))),
            "b": (Discrete(2), MultiDiscrete([2, 2])),
            "c": (VECTOR, Discrete(2)),
        },
        by_name=True,
    )
    info = {"b": {"action_mask": (np.int8([0, 1]), np.int8([1, 1]))}}
    obs = codec.encode({"b": 1, "a": [3, 4]}, info)
    assert obs.values.tolist() == [[3, 4, 0, 1, 0, 0]]
    assert obs.alive.tolist() == [[True, True, False]]
    assert obs.mask.tolist() == [[1, 0, 1, 1, 1, 0, 0]]
    action = codec.decode(np.float32([1, 0, 1, 1, 0, 0, 1]), obs.alive[0])
    assert {key: value.tolist() for key, value in action.items()} == {"a": [2], "b": [1, 0]}
    with pytest.raises(InputError, match=r"'bb' is not one of.*'b'"):
        codec.encode({"bb": 1})
    with pytest.raises(InputError, match="dict by agent name"):
        codec.encode(np.zeros(6))


def test_a_leading_batch_axis():
    codec = lone()
    assert codec.is_batch(np.zeros((1, 2)))
    assert not codec.is_batch(np.zeros(2))
    obs = codec.encode([[1, 2], [3, 4]], {"action_mask": [[1, 0, 0], [0, 1, 1]]})
    assert obs.values.tolist() == [[1, 2], [3, 4]]
    assert obs.mask.tolist() == [[1, 0, 0], [0, 1, 1]]
    assert codec.decode_rows(np.eye(3)[[2, 0]]).tolist() == [2, 0]


def test_a_codec_from_a_team_alone():
    shapes = (ActionShape(2), ActionShape.discrete(3), ActionShape.discrete(2, 2))
    team = Team(("a", "b", "c"), (1, 2, 3), shapes)
    codec = Codec.from_team(team)
    assert codec.team == team
    action = codec.decode(np.float32([0.25, -1, 0, 1, 0, 1, 0, 0, 1]))
    assert [np.asarray(one).tolist() for one in action.values()] == [[0.25, -1], 1, [0, 1]]
    assert not Codec.from_team(Team(("a",), (1,), shapes[:1])).by_name


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"z": np.zeros(4)}, r"observation\['z'\] has shape \(4,\), not \(2, 2\)"),
        ({"z": [[0, 0], [np.nan, 0]]}, r"observation\['z'\] holds nan"),
        ({"z": [[0], [0, 0]]}, r"observation\['z'\] must be numbers"),
        ({"z": None}, r"observation\['z'\] must be numbers"),
        ({"a": (2, [0, 1])}, r"observation\['a'\]\[0\] is 2, which is not in Discrete"),
        ({"a": (0.5, [0, 1])}, "which is not in Discrete"),
        ({"a": (1,)}, r"observation\['a'\]\[1\] is missing"),
        ({"action_mask": [1, 0]}, "action_mask must hold 3 flags"),
        ({"action_mask": [0, -np.inf, 0]}, "only 0 and 1"),
        ({"action_mask": [0, 0, 0]}, "allows no action"),
    ],
)
def test_a_bad_observation_names_agent_and_field(change, message):
    with pytest.raises(InputError, match=f"Agent 'agent': .*{message}"):
        lone(NESTED).encode(NESTED_OBS | change)


@pytest.mark.parametrize(
    ("observation", "action", "message"),
    [
        (VECTOR, Box(0, np.inf, (1,)), "Box.* is unbounded. Use a Box with finite"),
        (VECTOR, Box(0, np.finfo(np.float32).max, (1,)), "unbounded"),
        (VECTOR, Tuple([Text(2)]), "Text.* is not supported. Use a bounded Box"),
        (VECTOR, Dict(), "is empty"),
        (Dict(note=Text(5)), Discrete(2), r"observation\['note'\], Text.* Use Box"),
        (Sequence(VECTOR), Discrete(2), "Sequence.* is not supported"),
        (Dict(action_mask=MultiBinary(2)), Discrete(2), "holds no values"),
    ],
)
def test_a_space_that_cannot_be_learnt_is_refused(observation, action, message):
    with pytest.raises(InputError, match=f"Agent 'agent': .*{message}"):
        lone(observation, action)
