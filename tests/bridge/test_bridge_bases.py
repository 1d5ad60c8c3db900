"""The same behaviour from the bases, on PARL and on the stand-ins."""

import copy
import importlib.util

import numpy as np
import pytest

from oarlock.bridge import bases as real
from oarlock.bridge import hook
from oarlock.errors import InputError

paddle = real.paddle  # imported after the bridge is installed
pytestmark = pytest.mark.filterwarnings("ignore:When training, we now always track")


def bases_given(version):
    """A second copy of the module, run as if that version of PARL were installed."""
    module = importlib.util.module_from_spec(real.__spec__)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hook, "installed_version", lambda: version)
        real.__spec__.loader.exec_module(module)
    return module


@pytest.fixture(scope="module", params=["parl", "stand-in"])
def bases(request):
    return real if request.param == "parl" else bases_given(None)


def network(base, width=3):
    class Net(base):
        def __init__(self):
            super().__init__()
            self.dense = paddle.nn.Linear(2, width)
            self.norm = paddle.nn.BatchNorm1D(width)
            self.register_buffer("scale", paddle.rand([2]))
            self.register_buffer("count", paddle.randint(0, 2**30, []))

        def forward(self, x):
            return self.norm(self.dense(x * self.scale))

    net = Net()
    net(paddle.rand([8, 2]))  # moves the running statistics
    return net


def agent_of(bases, model):
    return bases.Agent(bases.Algorithm(model))


def assert_same(left, right):
    assert list(left) == list(right)
    for name in left:
        np.testing.assert_array_equal(left[name], right[name], err_msg=name, strict=True)


def test_with_parl_the_bases_are_its_subclasses():
    import parl

    assert real.parl_version() == parl.__version__ == "2.2.1"
    for name in ("Model", "Algorithm", "Agent"):
        assert issubclass(getattr(real, name), getattr(parl, name))
        assert not issubclass(getattr(bases_given(None), name), getattr(parl, name))


def test_another_parl_is_passed_over_with_the_command_that_replaces_it():
    with pytest.warns(UserWarning, match=r"not 2\.0\.5.*pip install --no-deps parl==2\.2\.1"):
        assert bases_given("2.0.5").parl_version() is None


def test_weights_round_trip_as_copies(bases):
    source, target = network(bases.Model), network(bases.Model)
    weights, kept = source.get_weights(), copy.deepcopy(source.get_weights())
    target.set_weights(weights)
    for array in weights.values():
        array += 1
    assert_same(source.get_weights(), kept)
    assert_same(target.get_weights(), kept)


def test_set_weights_takes_tensors_doubles_and_strided_arrays(bases):
    source, target = network(bases.Model), network(bases.Model)
    weights = dict(source.state_dict())
    weights["dense.weight"] = np.asfortranarray(source.dense.weight.numpy(), np.float64)
    target.set_weights(weights)
    assert_same(target.get_weights(), source.get_weights())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"norm.bias": None}, "norm.bias is missing"),
        ({"stray": np.zeros(1)}, "stray is not in the model"),
        ({"norm.bias": np.zeros(4)}, r"norm.bias has shape \[4\], not \[3\]"),
        ({"norm.bias": np.array(["a", "b", "c"])}, "norm.bias must hold float32"),
        ({"norm.bias": [[1], [1, 2]]}, "norm.bias is not an array"),
    ],
)
def test_weights_that_do_not_fit_change_nothing(bases, change, message):
    agent = agent_of(bases, network(bases.Model))
    before = agent.get_weights()
    weights = network(bases.Model).get_weights() | change
    with pytest.raises(InputError, match=message):
        agent.set_weights({name: value for name, value in weights.items() if value is not None})
    assert_same(agent.get_weights(), before)


def test_sync_copies_everything_by_default(bases):
    source, target = network(bases.Model), network(bases.Model)
    source.sync_weights_to(target)
    assert_same(target.get_weights(), source.get_weights())


def test_soft_sync_blends_parameters_and_statistics_and_copies_buffers(bases):
    source, target = network(bases.Model), network(bases.Model)
    new, old = source.get_weights(), target.get_weights()
    source.sync_weights_to(target, decay=0.75)
    for name, value in target.get_weights().items():
        expected = new[name] if name in ("scale", "count") else 0.75 * old[name] + 0.25 * new[name]
        np.testing.assert_allclose(value, expected, atol=1e-6, err_msg=name)
    assert_same(source.get_weights(), new)
    assert not target.dense.weight.stop_gradient


def test_a_tied_weight_is_blended_once(bases):
    source = bases.Model()
    source.first = source.second = paddle.nn.Linear(1, 1)
    target = copy.deepcopy(source)
    source.first.bias.set_value(np.ones(1, np.float32))
    source.sync_weights_to(target, decay=0.5)
    assert target.second.bias.item() == 0.5


def test_sync_refuses_a_bad_target_or_decay(bases):
    source, wider = network(bases.Model), network(bases.Model, width=4)
    before = wider.get_weights()
    for target, decay in [(wider, 0), (source, 0), (None, 0), (network(bases.Model), 1.5)]:
        with pytest.raises(InputError):
            source.sync_weights_to(target, decay)
    assert_same(wider.get_weights(), before)


@pytest.mark.parametrize("way", ["set", "hard", "soft", "restore"])
def test_writes_land_in_the_memory_that_a_parameter_shares(bases, way, tmp_path):
    source, target = network(bases.Model), network(bases.Model)
    flat = np.zeros(10, np.float32)
    target.dense.weight.get_tensor().set(flat[4:].reshape(2, 3), paddle.CPUPlace(), True)
    if way == "set":
        target.set_weights(source.get_weights())
    elif way == "restore":
        agent_of(bases, source).save(tmp_path / "saved")
        agent_of(bases, target).restore(tmp_path / "saved")
    else:
        source.sync_weights_to(target, decay=0.5 if way == "soft" else 0.0)
    share = 0.5 if way == "soft" else 1.0
    np.testing.assert_array_equal(flat[4:], share * source.dense.weight.numpy().ravel())
    flat[:] = 7
    assert (target.dense.weight.numpy() == 7).all()


def test_save_and_restore_a_whole_model_or_a_part(bases, tmp_path):
    source, target = (agent_of(bases, network(bases.Model)) for _ in range(2))
    source.save(tmp_path / "new" / "part", source.alg.model.dense)
    target.restore(tmp_path / "new" / "part", target.alg.model.dense)
    assert (target.alg.model.dense.weight == source.alg.model.dense.weight).all()
    source.save(str(tmp_path / "whole"))
    target.restore(str(tmp_path / "whole"))
    assert_same(target.get_weights(), source.get_weights())


def test_restore_refuses_a_missing_damaged_or_unfitting_file(bases, tmp_path):
    agent = agent_of(bases, network(bases.Model))
    before = agent.get_weights()
    agent_of(bases, network(bases.Model, width=4)).save(tmp_path / "wider")
    (tmp_path / "cut").write_bytes((tmp_path / "wider").read_bytes()[:100])
    for name, message in [("none", "no file"), ("cut", "cannot be read"), ("wider", "has shape")]:
        with pytest.raises(InputError, match=message):
            agent.restore(tmp_path / name)
    assert_same(agent.get_weights(), before)


def test_train_and_eval_reach_the_layers(bases):
    agent = agent_of(bases, network(bases.Model))
    assert agent.training
    agent.eval()
    assert not agent.training and not agent.alg.model.norm.training
    agent.train()
    assert agent.training and agent.alg.model.norm.training


def test_an_algorithm_takes_a_plain_layer_or_parl_model(bases):
    import parl

    for base in (paddle.nn.Layer, parl.Model):
        source, target = agent_of(bases, network(base)), agent_of(bases, network(base))
        target.set_weights(source.get_weights())
        assert_same(dict(target.get_weights()), dict(source.get_weights()))


def test_a_plain_parl_model_gets_the_checks_through_our_algorithm():
    import parl

    with pytest.raises(InputError, match="is missing"):
        real.Algorithm(network(parl.Model)).set_weights({})


def test_a_model_keeps_its_own_weight_methods(bases):
    class Own(paddle.nn.Layer):
        def get_weights(self):
            return self.held

        def set_weights(self, weights):
            self.held = weights

    agent = agent_of(bases, Own())
    agent.set_weights({"own": 1})
    assert agent.get_weights() == {"own": 1}


def test_our_layers_and_files_mix_with_parls(tmp_path):
    import parl

    ours = real.Agent(parl.Algorithm(network(parl.Model)))
    theirs = parl.Agent(real.Algorithm(network(real.Model)))
    ours.save(tmp_path / "ours")
    theirs.restore(str(tmp_path / "ours"))
    assert_same(theirs.get_weights(), ours.get_weights())
    theirs.alg.model = network(real.Model)
    theirs.save(str(tmp_path / "theirs"))
    ours.restore(tmp_path / "theirs")
    assert_same(theirs.get_weights(), ours.get_weights())


def test_the_wrong_layer_is_named(bases):
    with pytest.raises(InputError, match="not the class Model"):
        bases.Algorithm(bases.Model)
    with pytest.raises(InputError, match="takes an Algorithm, not Net"):
        bases.Agent(network(bases.Model))
