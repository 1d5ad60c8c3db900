"""A user's new program is tried on a copy, beside the eager method, before it is trusted."""

import paddle
import pytest
from own_algorithm import compare, plain

from oarlock.compiler.rules import RULES


@pytest.mark.parametrize(
    ("name", "wrong", "what"),
    [
        ("tanh", lambda x: x.tanh() * 1.1, "result"),
        ("tanh_grad", lambda out, g: g * (1 - out), "parameter"),
    ],
)
def test_a_wrong_rule_changes_nothing(monkeypatch, name, wrong, what):
    monkeypatch.setitem(RULES, name, wrong)
    (warning,), _ = compare(plain)
    assert f"a trial on a copy gave another {what}" in warning


def test_a_path_that_only_a_trace_takes_changes_nothing():
    def body(self, x, rate):
        self.count += x.__class__ is paddle.Tensor
        return plain(self, x, rate)

    (warning,), _ = compare(body)
    assert "another 'count'" in warning
