"""A policy that is loaded or exported needs the inputs that it had, and says what they are."""

import json
import sys
from pathlib import Path

import gymnasium
import numpy as np
import paddle
import pytest
from commands import succeed
from gymnasium import spaces

import oarlock
from oarlock.envs.space_json import space_from_json

HANDS = np.float32([np.eye(4)[i] + np.eye(4)[j] for i in range(4) for j in range(i)])
TINY = {"total_steps": 40, "hidden": [4], "eval": {"episodes": 1, "sample": False}}


class Cards(gymnasium.Env):
    """``way`` says where its mask is: in the info, from a method, or in the info after step 1."""

    observation_space, action_space = spaces.Box(0, 1, (4,)), spaces.Discrete(4)

    def __init__(self, way):
        self.way = way
        if way == "method":
            self.action_masks = lambda: self.hand

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, self.steps = self.np_random.choice(HANDS), 0
        return self.hand, {"action_mask": self.hand} if self.way == "info" else {}

    def step(self, action):
        self.steps += 1
        info = {} if self.way == "method" else {"action_mask": self.hand}
        return self.hand, float(action), self.steps == 2, False, info


class Partners(gymnasium.Env):
    observation_space = spaces.Dict(north=Cards.observation_space, south=Cards.observation_space)
    action_space = spaces.Dict(north=Cards.action_space, south=Cards.action_space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        hands = dict(zip(("north", "south"), self.np_random.choice(HANDS, 2), strict=True))
        return hands, {"action_mask": hands}

    def step(self, action):
        hands, info = self.reset()
        return hands, 0.0, True, False, info


class Arm(gymnasium.Env):
    observation_space = spaces.Dict(angles=spaces.Box(0, 1, (2, 2)), gear=spaces.Discrete(3))
    action_space = spaces.Dict(grip=spaces.Discrete(2), torque=spaces.Box(-3, 3, (2,)))

    def reset(self, *, seed=None, options=None):
        return {"angles": np.zeros((2, 2), np.float32), "gear": 1}, {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(algorithm, env, **keys):
    return oarlock.train(TINY | {"algorithm": algorithm}, keys, env=env, progress=False)


def are_legal(actions):
    return all(hand[action] for hand, action in zip(HANDS, actions, strict=True))


@pytest.mark.parametrize(
    ("algorithm", "way"), [("ppo", "method"), ("dqn", "info"), ("a2c", "later")]
)
def test_a_mask_stays_an_input(algorithm, way):
    run = train(algorithm, Cards, **{"env.kwargs.way": way})
    for policy in (oarlock.load(run), oarlock.load(run, best=True)):
        assert are_legal(policy.predict(HANDS, {"action_mask": HANDS}))
        if way == "later":  # it has acted without one
            assert policy.predict(HANDS[0], {}) in range(4)
            continue
        for info in (None, {}):
            with pytest.raises(oarlock.InputError, match="always had an action mask"):
                policy.predict(HANDS[0], info)
    assert "action_mask float32 [batch, 4]" in succeed("export", run, "--out", "policy")
    hands = paddle.to_tensor(HANDS)
    assert are_legal(paddle.jit.load("policy/agent")(hands, hands).numpy())


def test_each_agent_of_a_team_needs_its_mask():
    policy = oarlock.load(train("mappo", Partners))
    deals = [{"north": hand, "south": hand} for hand in HANDS]
    assert are_legal([policy.predict(deal, {"action_mask": deal})["south"] for deal in deals])
    with pytest.raises(oarlock.InputError, match="Agent 'south' always had"):
        policy.predict(deals[0], {"north": {"action_mask": HANDS[0]}})


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="paddle2onnx has no build")
def test_an_onnx_model_names_its_inputs_and_outputs():
    import onnxruntime

    run = train("ppo", Cards, **{"env.kwargs.way": "info", "recurrent": 2})
    succeed("export", run, "--format", "onnx", "--out", "p.onnx")
    session = onnxruntime.InferenceSession("p.onnx")
    about = json.loads(session.get_modelmeta().custom_metadata_map["oarlock"])
    inputs = {"observation": HANDS, "state": np.zeros((6, 2), np.float32), "action_mask": HANDS}
    assert {x.name for x in session.get_inputs()} == inputs.keys() == about["inputs"].keys()
    assert (
        [x.name for x in session.get_outputs()] == ["action", "next_state"] == [*about["outputs"]]
    )
    assert are_legal(session.run(["action"], inputs)[0])


def test_an_export_carries_its_spaces_and_the_layout_of_their_columns():
    succeed("export", train("ppo", Arm), "--out", "policy")
    about = json.loads(Path("policy/agent.about").read_text())
    assert space_from_json(about["observation_space"]) == Arm.observation_space
    assert space_from_json(about["action_space"]) == Arm.action_space
    assert about["inputs"]["observation"]["columns"] == [
        {"keys": ["angles"], "start": 0, "stop": 4, "shape": [2, 2]},
        {"keys": ["gear"], "start": 4, "stop": 5, "shape": []},
    ]
    assert about["outputs"]["action"]["columns"] == [
        {"keys": ["grip"], "start": 0, "stop": 1, "shape": []},
        {"keys": ["torque"], "start": 1, "stop": 3, "shape": [2]},
    ]
