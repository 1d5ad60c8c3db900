"""The names in a checkpoint are a part of the format: to rename one takes a migration.

To store the runs of a new format, run this file. What is already stored is never written again.
"""

import importlib
import json
import pkgutil
import shutil
import tempfile
from pathlib import Path

import oarlock  # before Paddle

# isort: split
import numpy as np
import paddle
import pytest

from oarlock.agents import OUNoise
from oarlock.config.checking import check
from oarlock.envs import ActionShape, Observation, Team
from oarlock.optim import Adam
from oarlock.replay.sum_tree import SumTree
from oarlock.runs import migrate, storage
from oarlock.runs.run import read_codec
from oarlock.runs.stored_config import read_config
from oarlock.state import Stateful
from oarlock.state.changes import parts
from oarlock.state.fields import undeclared
from oarlock.training.trainer import build_learner

TESTS = Path(__file__).parents[1]
# A name may be added to a class, if its `load_state_dict` makes up for older states that lack it.
DECLARED = {
    "Agent": "alg steps normaliser state_normaliser",
    "ExploringAgent": "rng holding",
    "Holding": "values steps_left",
    "ActionNoise": "noise",
    "Passes": "rng",
    "DDPGAgent": "noise",
    "EnsembleAgent": "playing",
    "OffPolicyAgent": "reward_normaliser",
    "RewardNormaliser": "sums end_sums largest terminates spread",
    "OUNoise": "position",
    "Normaliser": "count mean variance",
    "Algorithm": "model",
    "ActorCriticAlgorithm": "target_model actor_optimizer critic_optimizer rng",
    "InferringMADDPG": "inferred target_inferred inferred_optimizer",
    "SAC": "log_alpha alpha_optimizer",
    "OnPolicyAlgorithm": "optimizer critic_optimizer",
    "DQN": "target_model optimizer",
    "Adam": "steps moments",
    "Learner": "updates",
    "ReplayLearner": "replay window held hindsight",
    "Hindsight": "episodes rng",
    "OfflineLearner": "rng",
    "BC": "optimizer rng",
    "PPO": "magnet_model",
    "RolloutLearner": "frame_sum frame_count return_sums centre held",
    "ReplayBuffer": "capacity added rng",
    "PrioritisedReplayBuffer": "tree new_priority sampled",
    "SequenceReplayBuffer": "places",
    "NStepWindow": "window stops",
    "MetricsLog": "step previous_step line_step episodes return_sum return_count sums counts",
}
COMMON = {"total_steps": 90, "env.copies": 3, "hidden": [4], "device": "cpu", "log.every": 45}
COMMON |= {"checkpoint.every": 0, "eval": {"every": 0, "episodes": 1, "max_steps": 25}}
STORED = {
    "matd3": {"env.id": "simple_speaker_listener", "env.kwargs.continuous_actions": True}
    | {"warmup_steps": 30, "batch_size": 8, "updates_per_step": 0.3, "noise.kind": "ou"}
    | {"replay": {"capacity": 50, "prioritised": True, "n_step": 3}},
    "ppo": {"env.id": "Pendulum-v1", "env.frame_stack": 2, "normalise_values": True}
    | {"rollout_steps": 5, "epochs": 2, "minibatches": 2},
}


def built_in_classes():
    for package in ("agents", "algorithms", "agents.learners", "replay", "training", "envs"):
        found = importlib.import_module(f"oarlock.{package}")
        for module in pkgutil.iter_modules(found.__path__, f"{found.__name__}."):
            importlib.import_module(module.name)
    classes = [Stateful]
    for kind in classes:
        classes += kind.__subclasses__()
    originals = [kind for kind in classes if not kind.__qualname__.startswith("<copy of")]
    return {kind for kind in originals if kind.__module__.startswith("oarlock.")}


def test_every_built_in_class_saves_the_names_that_it_did():
    declared = {kind.__name__: vars(kind).get("saved_fields") for kind in built_in_classes()}
    assert {name: " ".join(names) for name, names in declared.items() if names} == DECLARED


@pytest.mark.parametrize("name", ["matd3", "sac", "ppo", "impala", "qmix"])
def test_a_built_in_class_lists_each_of_its_attributes(name):
    keys = {"algorithm": name, "env": {"id": "x"}, "total_steps": 9, "hidden": [2]}
    keys |= {} if name in ("ppo", "impala") else {"replay": {"prioritised": True, "n_step": 2}}
    learner = build_learner(check(keys), Team(["a"], [1], [ActionShape.discrete(2)]), ())
    for root in (learner, learner.agent):
        for _, part, _ in parts(root, root.state_dict()):
            assert isinstance(part, SumTree) or undeclared(part) == [], part


def last_state(run):
    return storage.read_state(max(Path(run).glob("checkpoints/step-*")))


def paths(node, path=""):
    if not isinstance(node, dict) or not node or "bit_generator" in node:
        return {path}
    return {each for key, item in node.items() for each in paths(item, f"{path}/{key}")}


def resumed(stored, folder):
    run = shutil.copytree(TESTS / stored, folder)
    steps = oarlock.Run(run).metrics[-1]["step"] + 30
    return last_state(oarlock.resume(run, {"total_steps": steps}, progress=False))


@pytest.mark.parametrize("name", STORED)
def test_a_checkpoint_has_the_stored_names_and_no_setting_of_the_config(name, tmp_path):
    stored = f"stored_runs/format-2-{name}"
    written = paths(resumed(stored, tmp_path / "run"))
    assert {x for x in paths(last_state(TESTS / stored)) if not x.endswith("$types")} <= written
    settings = {x for kind in built_in_classes() for x in vars(kind).get("setting_fields", ())}
    settings -= {"exploration", "targets"}  # parts, which may be empty
    moved = {"steps", "learning_rate"} if name == "ppo" else {"steps"}  # by its schedule
    settings -= {"target_entropy"}  # a tensor, which cannot be told from the config's value
    assert {path.rpartition("/")[2] for path in written} & settings == moved


def adam(kind=Adam):
    return kind([paddle.create_parameter([2], "float32")], 0.1)


class Annealed(Adam):
    """As a user of 0.1.0 might write it."""

    not_saved = ("decay",)

    def __init__(self, *arguments):
        self._losses = []
        super().__init__(*arguments)
        self.decay, self.best = lambda: None, (np.float32(0), 0)


def test_a_state_of_format_1_loads_with_its_settings_and_a_users_attributes():
    state = {"_losses": [0.5], "learning_rate": 0.25, "max_grad_norm": None, "betas": [0.5, 0.75]}
    state |= {"epsilon": 1e-8, "steps": 3, "moments": np.ones((2, 1, 2), "f4"), "best": [1.5, 2]}
    (optimizer := adam(Annealed)).load_state_dict(state)
    assert (optimizer.learning_rate, optimizer.betas, optimizer.steps) == (0.25, (0.5, 0.75), 3)
    assert (optimizer._losses, optimizer.best) == ([0.5], (1.5, 2))
    assert type(optimizer.best[0]) is np.float32
    again = optimizer.state_dict()
    np.testing.assert_equal({name: again[name] for name in again.keys() - {"$types"}}, state)
    for lacking in ("steps", "best"):
        with pytest.raises(ValueError, match=f"does not fit Annealed.*{lacking}"):
            adam(Annealed).load_state_dict({k: v for k, v in state.items() if k != lacking})


def test_a_setting_can_be_added_without_a_migration():
    class Later(OUNoise):
        setting_fields = ("floor",)

        def __init__(self):
            super().__init__()
            self.floor = 0.5

    noise = Later()
    noise.load_state_dict({"position": np.ones((1, 1)), "mine": 1})
    assert (noise.floor, noise.position.tolist(), noise.mine) == (0.5, [[1]], 1)


def test_an_attribute_is_saved_however_it_was_assigned():
    first, second = OUNoise(), OUNoise()
    for name in ("count", "_cache"):
        setattr(first, name, (3,))
    second.load_state_dict(first.state_dict())
    assert (second.count, second._cache) == ((3,), (3,))


def test_settings_that_code_had_moved_reach_the_parts_that_now_hold_them(tmp_path):
    run = shutil.copytree(TESTS / "stored_runs" / "format-2-ppo", tmp_path / "run")
    state, stored = last_state(run), oarlock.Run(run)
    learner = build_learner(read_config(stored, True, False), read_codec(stored).team, ())
    state["agent"]["epochs"], state["learner"]["gae_lambda"] = 7, 0.25
    state = migrate.in_todays_layout(state, learner.agent.state_dict(), learner.state_dict())
    learner.agent.load_state_dict(state["agent"])
    learner.load_state_dict(state["learner"])
    assert (learner.passes.epochs, learner.passes.minibatches) == (7, 2)
    assert learner.targets.gae_lambda == 0.25
    assert undeclared(learner) == undeclared(learner.agent) == []


def test_an_observation_that_was_saved_with_three_fields_gets_its_state_back():
    tag = {"is": "tuple", "class": "Observation", "module": "oarlock.envs.batch"}
    tag |= {"fields": ["values", "alive", "mask"]}
    tag["beside"] = {"values": {"state": np.ones((1, 2))}, "kind": {}}
    saved = {"last": [[np.zeros((1, 1)), None, None]], "$types": {"last": {"items": {"0": tag}}}}
    holder = Stateful()
    holder.load_state_dict(
        migrate.in_todays_layout({"agent": saved, "learner": {}}, {}, {})["agent"]
    )
    assert type(holder.last[0]) is Observation
    assert holder.last[0].state.tolist() == [[1, 1]]


def store(run, keys):
    oarlock.train(keys, out=run, progress=False)
    for folder in (run / "tensorboard", *sorted(run.glob("checkpoints/step-*"))[:-1]):
        shutil.rmtree(folder)
    for file in ("curve.png", ".lock"):
        (run / file).unlink(missing_ok=True)
    agent = oarlock.load(run).agent
    obs = np.random.default_rng(0).normal(size=(2, agent.normaliser.mean.size)).round(2)
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(run, Path(folder, "run"))
        line = oarlock.resume(copy, {"total_steps": 180}, progress=False).metrics[-1]
    later = {k: v for k, v in line.items() if k.endswith(("step", "updates", "loss", "l/return"))}
    recorded = {"obs": obs.tolist(), "actions": agent.predict(obs).tolist(), "later": later}
    run.with_suffix(".json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    for name, keys in STORED.items():
        if not (run := TESTS / "stored_runs" / f"format-{storage.FORMAT_VERSION}-{name}").exists():
            store(run, {"algorithm": name, **COMMON, **keys})
