"""The names in a checkpoint are the format's own: they stay, whatever attributes are called.

To store the runs of a new format, run this file. What is already stored is never written again.
"""

import importlib
import inspect
import json
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path
from types import CodeType

import oarlock  # before Paddle

# isort: split
import numpy as np
import paddle
import pytest

from oarlock.agents import OUNoise
from oarlock.optim import Adam
from oarlock.runs import storage
from oarlock.state import Stateful, format_1, names

TESTS = Path(__file__).parents[1]
# A name may be added to a class, if its `load_state_dict` makes up for older states that lack it.
DECLARED = {
    "Agent": "alg steps normaliser state_normaliser",
    "OffPolicyAgent": "rng",
    "DDPGAgent": "noise",
    "EnsembleAgent": "playing",
    "A2CAgent": "rng",
    "DQNAgent": "reward_normaliser",
    "RewardNormaliser": "sums largest terminates",
    "OUNoise": "position",
    "Normaliser": "count mean variance",
    "Algorithm": "model",
    "DDPG": "target_model actor_optimizer critic_optimizer rng",
    "InferringMADDPG": "inferred target_inferred inferred_optimizer",
    "SAC": "log_alpha alpha_optimizer",
    "A2C": "optimizer critic_optimizer",
    "DQN": "target_model optimizer",
    "Adam": "steps moments",
    "Learner": "updates",
    "ReplayLearner": "replay window held",
    "RolloutLearner": "frame_sum frame_count return_sums",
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
    for package in ("agents", "algorithms", "learners", "replay", "training", "envs"):
        found = importlib.import_module(f"oarlock.{package}")
        for module in pkgutil.iter_modules(found.__path__, f"{found.__name__}."):
            importlib.import_module(module.name)
    classes = [Stateful]
    for kind in classes:
        classes += kind.__subclasses__()
    return {kind for kind in classes if kind.__module__.startswith("oarlock.")}


def test_every_built_in_class_declares_the_names_that_it_did():
    classes = built_in_classes()
    declared = {
        kind.__name__: " ".join(entry.partition("=")[0] for entry in entries)
        for kind in classes
        if (entries := vars(kind).get("_declared_state", "").split())
    }
    assert declared == DECLARED
    saving_all = [
        kind.__name__
        for kind in classes
        if names.assigned(kind) - {"codec"} and "_declared_state" not in vars(kind)
        if kind.state_dict is Stateful.state_dict or hasattr(kind, "_declared_state")
    ]
    assert saving_all == []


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
    assert paths(last_state(TESTS / stored)) <= written
    settings = {word for words in format_1.SETTINGS.values() for word in words.split()}
    moved = {"steps", "learning_rate"} if name == "ppo" else {"steps"}  # by its schedule
    assert {path.rpartition("/")[2] for path in written} & settings == moved


def rename(patch, new_names):
    """Renames attributes in all of Oarlock's code, and in declarations, as an editor would."""

    def renamed(code):
        return code.replace(
            co_names=tuple(new_names.get(name, name) for name in code.co_names),
            co_consts=tuple(renamed(x) if isinstance(x, CodeType) else x for x in code.co_consts),
        )

    modules = [x for name, x in list(sys.modules.items()) if name.startswith("oarlock.")]
    members = [member for module in modules for member in vars(module).values()]
    classes = {x for x in members if inspect.isclass(x) and x.__module__.startswith("oarlock.")}
    members += [member for kind in classes for member in vars(kind).values()]
    for owner in (*modules, *classes):
        for name in new_names.keys() & vars(owner):
            patch.setattr(owner, new_names[name], vars(owner)[name], raising=False)
    functions = (getattr(x, "fget", x) for x in members if isinstance(x, property | type(rename)))
    for function in {inspect.unwrap(x) for x in functions if inspect.isfunction(x)}:
        if (getattr(function, "__module__", None) or "").startswith("oarlock."):
            patch.setattr(function, "__code__", renamed(function.__code__))
    for kind in built_in_classes():
        if entries := vars(kind).get("_declared_state", "").split():
            pairs = ((x.partition("=")[0], x.rpartition("=")[2]) for x in entries)
            text = " ".join(f"{name}={new_names.get(old, old)}" for name, old in pairs)
            patch.setattr(kind, "_declared_state", text)
    for cached in (names.methods, names.assigned, names._layout):
        cached.cache_clear()


def test_renaming_attributes_breaks_no_stored_run(tmp_path, caplog):
    runs = ["released_runs/prioritised-n-step", "stored_runs/format-1-a2c"]
    runs += [f"stored_runs/format-2-{name}" for name in STORED]

    def outcomes(folder):
        states = [resumed(run, tmp_path / folder / run) for run in runs]
        return [[state[part] for part in ("agent", "learner", "worker")] for state in states]

    expected = outcomes("before")
    classes = [x for x in built_in_classes() if hasattr(x, "_declared_state")]
    private = {name for kind in classes for name in names.assigned(kind) if name[0] == "_"}
    assert {"_sizes", "_layers", "_head", "_checked", "_update_target"} <= private
    saved = {"moments", "target_model", "critic_optimizer", "frame_sum", "stops", "return_sum"}
    try:
        with pytest.MonkeyPatch.context() as patch:
            rename(patch, {name: f"_renamed_{name}" for name in private | saved})
            assert {"_renamed_moments", "_renamed__sizes"} <= vars(adam()).keys()
            np.testing.assert_equal(outcomes("after"), expected)
    finally:
        for cached in (names.methods, names.assigned, names._layout):
            cached.cache_clear()
    assert "afresh" not in caplog.text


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


def test_a_setting_can_be_added_or_retired_without_a_migration(monkeypatch):
    class Later(OUNoise):
        _declared_state = ""

        def __init__(self):
            super().__init__()
            self.floor, self._table = 0.5, {1: set()}

    monkeypatch.setitem(format_1.SETTINGS, "OUNoise", "theta dt mu")
    noise = Later()
    noise.load_state_dict({"position": np.ones((1, 1)), "mu": 0.0, "mine": 1})
    assert (noise.floor, noise.position.tolist(), noise.mine) == (0.5, [[1]], 1)
    assert not hasattr(noise, "mu")


def test_a_users_attribute_may_have_a_name_that_a_built_in_class_takes():
    class BuiltIn(Stateful):
        _declared_state = "count=_count"

        def __init__(self):
            self._count, self._cache = 0, None

    class Mine(BuiltIn):
        def set(self):
            self._count, self.count, self._cache = 1, "two", (3,)

    first, second = Mine(), Mine()
    first.set()
    second.load_state_dict(first.state_dict())
    assert vars(second) == {"_count": 1, "count": "two", "_cache": (3,)}


def test_a_declaration_that_a_renaming_left_behind_raises():
    class Stale(Stateful):
        _declared_state = "count"

        def __init__(self):
            self._count = 0

    with pytest.raises(TypeError, match=r"Stale declares \['count'\]"):
        Stale().state_dict()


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
