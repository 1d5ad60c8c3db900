"""A user's attributes come back as the types that they had when they were saved."""

import copy
import enum
from collections import Counter, OrderedDict, defaultdict, deque
from typing import NamedTuple

import oarlock  # noqa: F401 (before Paddle)

# isort: split
import numpy as np
import paddle
import pytest

from oarlock.agents import Normaliser, OUNoise
from oarlock.envs import Observation
from oarlock.runs import storage
from oarlock.state import Stateful
from oarlock.state.changes import Settings


class Best(NamedTuple):
    score: float
    where: object


class Phase(enum.IntEnum):
    EARLY, LATE = 0, 1


class Path(list):
    pass


class Holder(Stateful):
    def __init__(self, value=None):
        self.value = value


def used(generator):
    generator.random(3)
    return generator


VALUES = {
    "none": lambda: None,
    "float": lambda: 0.5,
    "int": lambda: 2,
    "list": lambda: [1.5, (2, "b")],
    "list subclass": lambda: Path([1]),
    "tuple": lambda: (1, [2]),
    "named tuple": lambda: Best(np.float32(0.1), (3, 4)),
    "observation": lambda: Observation(np.ones((1, 2)), state=np.full((1, 3), 7.0)),
    "deque": lambda: deque([(1, np.arange(2)), (2, None)], maxlen=3),
    "long deque": lambda: deque([1, 2]),
    "float32": lambda: np.float32(0.1),
    "float64": lambda: np.float64(0.1),
    "int64": lambda: np.int64(3),
    "bool": lambda: np.True_,
    "enum": lambda: Phase.LATE,
    "array": lambda: np.arange(3, dtype=np.float32),
    "0-d array": lambda: np.array(2.0),
    "tensor": lambda: paddle.to_tensor([1.0, 2.0, 5.0]),
    "whole tensor": lambda: paddle.to_tensor([4, 5, 6]),
    "learned tensor": lambda: paddle.to_tensor([[3.0]], stop_gradient=False),
    "generator": lambda: used(np.random.default_rng(1)),
    "other generator": lambda: used(np.random.Generator(np.random.MT19937(1))),
    "generator's state": lambda: np.random.default_rng(2).bit_generator.state,
    "dict": lambda: {"a": (1,), "b": {"c": paddle.ones([1])}},
    "counter": lambda: Counter("aab"),
    "ordered": lambda: OrderedDict(b=1, a=2),
    "defaultdict": lambda: defaultdict(list, a=[np.uint8(1)]),
    "stateful": lambda: Holder((np.int8(1), "a")),
    "built-in": lambda: OUNoise(0.3),
}


def described(x):
    """Its type and its contents, all the way down."""
    if isinstance(x, paddle.Tensor):
        return "tensor", x.stop_gradient, described(x.numpy())
    if isinstance(x, np.random.Generator):
        return "generator", copy.deepcopy(x).random()
    if isinstance(x, np.ndarray):
        return x.dtype, x.shape, x.tolist()
    if isinstance(x, dict):
        items = [(key, described(item)) for key, item in x.items()]
        return type(x), items, getattr(x, "default_factory", None)
    if isinstance(x, list | tuple | deque):
        beside = described(dict(getattr(x, "__dict__", {})))
        return type(x), [*map(described, x)], getattr(x, "maxlen", None), beside
    if isinstance(x, Stateful):
        return type(x), described(dict(sorted(vars(x).items())))
    return type(x), x


def through_a_checkpoint(value, folder):
    settings = Settings(holder := Holder())
    holder.value = value
    storage.write_state(folder, settings.what_changes())
    return storage.read_state(folder)


@pytest.mark.parametrize("name", VALUES)
def test_a_value_comes_back_whatever_the_constructor_put_there(name, tmp_path):
    state = through_a_checkpoint(VALUES[name](), tmp_path)
    for first, make in VALUES.items():
        resumed = Holder(make())
        resumed.load_state_dict(state)
        assert described(resumed.value) == described(VALUES[name]()), first
    unset = Holder.__new__(Holder)
    unset.load_state_dict(Holder(VALUES[name]()).state_dict())
    assert described(unset.value) == described(VALUES[name]())


def test_a_state_of_format_1_takes_the_constructors_types():
    for name in VALUES.keys() - {"enum", "observation", "stateful"}:
        resumed, state = Holder(VALUES[name]()), Holder(VALUES[name]()).state_dict()
        resumed.load_state_dict({"value": state["value"]})
        assert described(resumed.value) == described(VALUES[name]()), name
    resumed = Holder(np.int64(0))
    resumed.load_state_dict({"value": 0.5})
    assert resumed.value == 0.5


def test_what_others_hold_is_filled_in_place():
    def parts(seed):
        return [paddle.full([2], float(seed)), np.random.default_rng(seed), Holder(seed)]

    held = parts(0)
    Holder(list(held)).load_state_dict(Holder(parts(1)).state_dict())
    assert described(held) == described(parts(1))
    with pytest.raises(ValueError, match=r"Holder\.value is shaped"):
        learned = [Holder(paddle.create_parameter([size], "float32")) for size in (1, 2)]
        learned[0].load_state_dict(learned[1].state_dict())


def test_a_layer_made_later_is_copied_from_its_like_or_else_named(caplog):
    trained, resumed = Holder(paddle.nn.Linear(2, 1)), Holder(paddle.nn.Linear(2, 1))
    trained.rivals, resumed.rivals = [paddle.nn.Linear(2, 1)], []
    trained.other, resumed.other = paddle.nn.Linear(3, 3), None
    resumed.load_state_dict(trained.state_dict())
    assert resumed.rivals[0].weight.tolist() == trained.rivals[0].weight.tolist()
    assert resumed.value.weight.tolist() == trained.value.weight.tolist()
    assert resumed.other is None
    assert "Holder.other was a Linear" in caplog.text


def test_a_named_tuple_whose_class_is_gone_keeps_its_fields():
    state, resumed = Holder(Best(1.0, 2)).state_dict(), Holder()
    state["$types"]["value"]["class"] = "update.<locals>.Gone"
    resumed.load_state_dict(state)
    assert resumed.value._asdict() == {"score": 1.0, "where": 2}


def test_a_plain_state_has_its_attributes_and_no_more():
    assert Holder([1, {"a": "b"}]).state_dict() == {"value": [1, {"a": "b"}]}
    assert Normaliser(2).state_dict().keys() == {"count", "mean", "variance"}
