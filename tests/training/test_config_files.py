"""Configs as people save them, damaged ones, and those past the limits."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oarlock
from oarlock.backend import limits
from oarlock.config import files
from oarlock.envs import make_envs
from oarlock.runs.sources import read_source
from oarlock.training.validating import validated

CLEAN = """\
# Trois agents, réglés à la main
algorithm: maddpg
env:
  id: simple_spread
  kwargs: {N: 4}
total_steps: 1000000
actor_lr: 0.0005
critic_lr: {start: 0.5, end: 0}
noise:
  kind: ou
  sigma: 0.25
share_actor: true
"""


def read(tmp_path, content, overrides=None):
    (tmp_path / "my.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return validated(read_source(tmp_path / "my.yaml"), overrides)


SAME = {
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16")},
    "utf-16-be": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "upper case": CLEAN.upper(),
    "title case": CLEAN.title(),
    "1e6": CLEAN.replace("1000000", "1e6"),
    "underscores": CLEAN.replace("1000000", "1_000_000"),
    "5E-4": CLEAN.replace("0.0005", "5E-4"),
    "quoted": CLEAN.replace("1000000", '"1e6"').replace("0.25", "'0.25'").replace("0.5,", '"0.5",'),
    "yes": CLEAN.replace("true", "Yes"),
    "an empty group": CLEAN + "eval:\nmodel_kwargs:\n",
    "a dotted key": CLEAN.replace("  sigma: 0.25\n", "noise.sigma: 0.25\n"),
    "json": json.dumps(files.parse(CLEAN)),
    "json with tabs": json.dumps(files.parse(CLEAN), indent="\t"),
}


@pytest.mark.parametrize("name", SAME)
def test_another_spelling_gives_the_clean_files_result(tmp_path, name):
    assert read(tmp_path, SAME[name]) == read(tmp_path, CLEAN)


def test_an_override_finds_a_key_in_another_case(tmp_path):
    config = read(tmp_path, CLEAN.upper(), {"total_steps": 5, "noise": {"sigma": 1}})
    assert (config.total_steps, config.noise.sigma, config.noise.kind) == (5, 1, "ou")


def test_an_envs_options_are_read_as_its_signature_means_them():
    team = make_envs("simple_spread", 1, {"n": "2", "continuous_actions": "no"}).team
    assert (len(team), team.actions[0].choices) == (2, (5,))


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
CHAIN = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.25", "0,25"), "line 11: 0,25 has a comma"),
        (CLEAN.replace("0.25", '"0,25"'), "line 11: noise.sigma='0,25': has a comma"),
        (CLEAN.replace("0.5,", "0,5,"), "line 8: the number before ',5' has a comma"),
        (CLEAN.replace("1000000", "1,000,000"), "line 6: 1,000,000 has a comma"),
        (CLEAN.replace("1000000", "100.000"), "line 6: .*write 100 or 100_000"),
        (CLEAN.replace("1000000", "1 000 000"), "line 6: .*should be a number"),
        (CLEAN + "actor_lr: 1\n", "line 13: actor_lr is repeated: line 7"),
        (CLEAN + "Actor_LR: 1\n", "line 13: Actor_LR is repeated: line 7"),
        (CLEAN + "noise.sigma: 1\n", "line 13: noise.sigma is repeated: line 11"),
        (CLEAN + "noise: {dt: 1}\n", 'line 13: .*duplicate key "noise"'),
        ('{"seed": 1,\n"seed": 2}', "line 2: seed is repeated"),
        (CLEAN.replace("  id", "\tid"), "line 4: there is a tab"),
        (CLEAN.replace("algorithm: ", "algorithm:\xa0"), "line 2: there is a no-break space"),
        ("# a\xa0note\na:\xa01\nb: 2\n", "line 2: there is a no-break space"),
        ("# a\xa0note\na: 'b\xa0c'\nd: ]\n", "line 3: not valid YAML"),
        (CLEAN + "gama: 1\n", "line 13: Unknown key 'gama'"),
        (CLEAN.encode("cp1252"), "line 1: this is not UTF-8"),
        (CLEAN.encode("utf-32"), "line 1: this is not UTF-8"),
        (CLEAN + "---\nseed: 1\n", "line 13: .*another document"),
        ("seed: !!python/object/apply:os.getcwd []", "line 1: .*python/object"),
        ("", "should hold keys and values"),
        (BOMB, "line 5: .*20,000 values"),
        (CHAIN, "line 20: .*nested 20 deep"),
        ("a: &a [*a]", "lies inside itself"),
        ("a: " + "[" * 5000, "nested 20 deep"),
        ("#" * 300_000, "has 300,000 bytes, and a config may have 262,144"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_what_is_ambiguous_or_too_large_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(oarlock.InputError, match=message):
        read(tmp_path, content)


PIECES = [
    *"\t\n :,-[]{}&*!?|>'\"%\0\ufeff",
    "!!int ",
    "!!set ",
    "<<: ",
    "1e999",
    "9" * 5000,
    "2026-13-45",
    "~",
]


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(CLEAN)),
            st.integers(0, 9),
            st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=3),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_a_damaged_config_is_read_or_gives_a_clear_error(tmp_path, edits):
    content = bytearray(CLEAN.encode())
    for place, length, piece in edits:
        content[place : place + length] = piece
    try:
        config = read(tmp_path, bytes(content))
    except oarlock.InputError as error:
        assert 15 < len(str(error)) < 20_000
    else:
        assert read(tmp_path, files.dump(config.model_dump())) == config


@pytest.mark.parametrize(
    ("config", "keys", "message"),
    [
        ("ddpg-pendulum", {"hidden": [10**5] * 2}, "200,0.* bytes.*Lower hidden"),
        ("ddpg-pendulum", {"batch_size": 10**9}, "bytes.*Lower batch_size"),
        ("ddpg-pendulum", {"replay.capacity": 1e12, "total_steps": 1e12}, "37,000,000,000,000 b"),
        ("ddpg-pendulum", {"env.copies": 10**9}, "less than or equal to 100000"),
        ("ddpg-pendulum", {"env.copies": 10**5}, "100,000 copies of Pendulum-v1 would take"),
        ("ddpg-pendulum", {"cluster.workers": 1000}, "bytes.*Lower cluster.workers"),
        ("maddpg-spread", {"env.copies": 10**5, "env.kwargs.N": 99}, "bytes.*Lower env.copies"),
        ("maddpg-spread", {"env.kwargs.N": 10**9}, "N must be at most 1000"),
        ("a2c-cartpole", {"hidden": [10**5] * 2}, "bytes.*Lower hidden"),
        ("a2c-cartpole", {"rollout_steps": 1e9, "total_steps": 1e12}, "Lower rollout_steps"),
        ("a2c-pong", {"env.copies": 10**5}, "bytes.*Lower env.copies"),
        ("a2c-pong", {"env.copies": 1, "convolutions": [[10**7, 4, 2]]}, "Lower convolutions"),
    ],
)
def test_what_cannot_fit_is_refused_before_it_is_allocated(
    tmp_path, monkeypatch, config, keys, message
):
    monkeypatch.setattr(limits, "machine_memory", lambda: 2**26)
    tracemalloc.start()
    with pytest.raises(oarlock.InputError, match=message):
        oarlock.train(config, keys, out=tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26
    assert not list(tmp_path.iterdir())
