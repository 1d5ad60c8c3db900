"""Paddle's ``rnn`` operator, which runs GRU, LSTM and SimpleRNN, unrolled into plain operators.

``unrolled`` takes the place of that operator during a trace. A rule would come too late:
the layers pass that operator a tensor with no values, which cannot be traced.
"""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle.nn.functional import relu, sigmoid

from oarlock.backend.ir import Value
from oarlock.compiler.rules.constants import require


def _step(mode: str, given: Value, recalled: Value, state: list[Value]) -> list[Value]:
    """The next state, from the input's and the last hidden state's shares of the gates."""
    if mode == "GRU":
        new, old = given.split(3, -1), recalled.split(3, -1)
        reset, keep = sigmoid(new[0] + old[0]), sigmoid(new[1] + old[1])
        candidate = (new[2] + reset * old[2]).tanh()
        return [(1 - keep) * candidate + keep * state[0]]
    total = given + recalled
    if mode == "LSTM":
        write, keep, candidate, show = total.split(4, -1)
        cell = sigmoid(keep) * state[1] + sigmoid(write) * candidate.tanh()
        return [sigmoid(show) * cell.tanh(), cell]
    return [relu(total) if mode == "RNN_RELU" else total.tanh()]


def _one_way(
    mode: str, x: Value, state: list[Value], weights: Sequence[Value], direction: int
) -> tuple[Value, list[Value]]:
    of_input, of_hidden, input_bias, hidden_bias = weights
    outputs = []
    for given in (paddle.matmul(x, of_input, transpose_y=True) + input_bias).unbind()[::direction]:
        recalled = paddle.matmul(state[0], of_hidden, transpose_y=True) + hidden_bias
        state = _step(mode, given, recalled, state)
        outputs.append(state[0])
    return paddle.stack(outputs[::direction]), state


def unrolled(
    x: Value, states: Sequence[Value], weights: Sequence[Value], lengths: Any, *settings: Any
) -> tuple[Value, None, list[Value]]:
    """``x`` is [time, batch, features]. ``weights`` lists every matrix, and then every bias."""
    _, dropout, is_bidirectional, _, hidden_size, layers, mode, _, is_test = settings
    require(lengths is None, "a recurrent layer with sequence_length")
    require(is_test or not dropout, "a recurrent layer with dropout")
    require(weights[1].shape[1] == hidden_size, "an LSTM with proj_size")
    matrices, biases = weights[: len(weights) // 2], weights[len(weights) // 2 :]
    finals: list[list[Value]] = []
    for _ in range(layers):
        outputs = []
        for direction in (1, -1) if is_bidirectional else (1,):
            cell = len(finals)
            own = [*matrices[2 * cell : 2 * cell + 2], *biases[2 * cell : 2 * cell + 2]]
            output, final = _one_way(mode, x, [state[cell] for state in states], own, direction)
            outputs.append(output)
            finals.append(final)
        x = paddle.concat(outputs, -1) if is_bidirectional else outputs[0]
    return x, None, [paddle.stack(parts) for parts in zip(*finals, strict=True)]
