"""Writes a policy as Paddle inference models or as ONNX, and checks what it wrote."""

import json
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from oarlock.backend import device
from oarlock.errors import InputError
from oarlock.extras import require
from oarlock.policies import export_about
from oarlock.policies.export_actor import communicates
from oarlock.policies.export_check import Check, Runner
from oarlock.policies.export_graph import ActorGraph
from oarlock.policies.policy import Policy
from oarlock.runs.outputs import write_outputs

OPSET = 17
TEAM = "team"  # the file of a team that communicates
OUTPUTS = ("action", "next_state")  # the second only with memory


def require_format(kind: str) -> None:
    if kind == "onnx":
        if sys.platform == "win32":
            raise InputError(
                "paddle2onnx's build for Windows does not load with Paddle 3.3. Export from Linux "
                "or WSL, which open the same run, or use --format paddle."
            )
        if sys.version_info >= (3, 13):
            raise InputError(
                "paddle2onnx has no build for Python 3.13. Export from Python 3.11 or 3.12, which "
                "open the same run, or use --format paddle."
            )
        for module in ("paddle2onnx", "onnxruntime"):
            require(module, "onnx", "--format onnx")


def export(policies: Policy | Sequence[Policy], kind: str, out: Path) -> list[str]:
    """Exports the policies, and returns a description of each file.

    Writes nothing unless every model agrees with its policy's ``predict``. There is one policy for
    the team, or one for each of its agents.
    """
    if isinstance(policies, Policy):
        policies = [policies] * len(policies._codec.team)
    team = policies[0]._codec.team
    files: list[tuple[str, int | None, Policy]]
    files = list(zip(_file_names(team.names), range(len(team)), policies, strict=True))
    if (
        len(team) > 1
        and not team.seats
        and any(communicates(each.agent, team) for each in set(policies))
    ):
        if len(set(policies)) > 1:
            raise InputError(
                "A team that communicates is one model, so it has no --best for a side."
            )
        files = [(TEAM, None, policies[0])]
    one_file = kind == "onnx" and len(files) == 1 and not out.is_dir()
    if not one_file and out.is_file():
        raise InputError(
            f"{out} is a file, and this export is a folder with a model for each agent."
        )
    if one_file and out.suffix.lower() != ".onnx" and out.is_file():
        raise InputError(f"{out} exists, and is no ONNX file. Choose another --out.")
    checks = {policy: Check(policy) for policy in dict.fromkeys(policies)}
    contents, lines = dict[str, bytes](), []
    for name, index, policy in files:
        with tempfile.TemporaryDirectory(dir=_ascii_folder()) as scratch:
            description = _convert(policy, index, kind, Path(scratch), checks[policy])
            written = {
                path.name.removeprefix("model"): path.read_bytes()
                for path in Path(scratch).glob("model.*")
            }
        if kind == "onnx":
            name = out.name if one_file else f"{name}.onnx"
            contents[name] = export_about.with_metadata(written[".onnx"], description)
        else:
            contents |= {name + ending: content for ending, content in written.items()}
            contents[f"{name}.about"] = json.dumps(description, indent=1).encode()
        lines.append(f"{out if one_file else out / name}: {export_about.in_words(description)}")
    write_outputs(out.parent if one_file else out, contents)
    return lines


def _convert(
    policy: Policy, index: int | None, kind: str, folder: Path, check: Check
) -> dict[str, Any]:
    """Writes an agent's model, or the team's, as ``folder/model``. Checks it, and describes it."""
    convert, samples = _as_onnx if kind == "onnx" else _as_paddle, policy._acting.sample
    graph_that = partial(
        ActorGraph, policy.agent, policy._codec, policy._acting, index, team=policy._team
    )
    graph = graph_that(samples=False)
    action = check.best_actions(convert(graph, folder / ("best" if samples else "model")), graph)
    if samples:
        graph = graph_that(samples=True)
        check.samples(convert(graph, folder / "model"), graph)
    return export_about.about(graph, action)


def _ascii_folder() -> str:
    """A temporary folder with an ASCII path, the only kind that Paddle reads on Windows.

    The default folder's path contains the user's name, which may not be ASCII.
    """
    usual = tempfile.gettempdir()
    return usual if usual.isascii() else os.environ.get("PUBLIC", usual)


def _file_names(names: tuple[str, ...]) -> list[str]:
    """Safe, distinct file names. Agents' names may hold a slash, or differ only in case."""
    plain = [re.sub(r"[^\w-]", "_", name)[:80] or "_" for name in names]
    distinct = len({name.lower() for name in plain}) == len(plain)
    return plain if distinct else [f"{index}_{name}" for index, name in enumerate(plain)]


def _as_paddle(graph: ActorGraph, stem: Path) -> Runner:
    graph.eval()
    specs = [paddle.static.InputSpec([None, *shape], dtype, x) for x, shape, dtype in graph.inputs]
    # Trace the function unmodified on symbolic tensors: Paddle's source rewriting is slow and
    # brittle.
    untouched = paddle.jit.not_to_static(lambda *given: graph(*given[: len(specs)]))
    try:
        with device.configured("cpu", 1, "stock"), warnings.catch_warnings(), _quiet():
            warnings.simplefilter("ignore")
            paddle.jit.save(_Traceable(graph, untouched), str(stem), input_spec=specs)
            export_about.name_outputs(Path(f"{stem}.json"), OUTPUTS)
            loaded = paddle.jit.load(str(stem))
            run = partial(_run_paddle, loaded)
            run(
                *(np.zeros([1, *shape], dtype) for _, shape, dtype in graph.inputs)
            )  # only the first call prints logs
    except Exception as error:  # tracing runs the user's own model
        cause = str(error).strip().splitlines()[-1:] or [type(error).__name__]
        raise InputError(
            f"The policy cannot be exported: {cause[0].strip()}\nThe agent's greedy() and the "
            "algorithm's predict() must use Paddle operators alone, at any batch size."
        ) from error
    return run


def _run_paddle(model: Callable[..., Any], *inputs: np.ndarray) -> list[np.ndarray]:
    outputs = model(*(paddle.to_tensor(each, place=paddle.CPUPlace()) for each in inputs))
    return [each.numpy() for each in (outputs if isinstance(outputs, list | tuple) else [outputs])]


class _Traceable(paddle.nn.Layer):
    def __init__(self, graph: ActorGraph, call: Callable[..., Any]) -> None:
        super().__init__()
        self.graph, self.call = graph, call

    def forward(self, obs: Any, second: Any = None, third: Any = None, fourth: Any = None) -> Any:
        return self.call(obs, second, third, fourth)


def _as_onnx(graph: ActorGraph, stem: Path) -> Runner:
    import onnxruntime
    import paddle2onnx

    _as_paddle(graph, stem)
    try:
        with _quiet():  # its default optimiser would install a package from another index
            paths = (f"{stem}.json", f"{stem}.pdiparams", f"{stem}.draft")
            paddle2onnx.export(*paths, opset_version=OPSET, optimize_tool=None)
            # The basic level only folds constants and drops unused ones, which would draw warnings.
            tidy, cpu = onnxruntime.SessionOptions(), ["CPUExecutionProvider"]
            tidy.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
            tidy.optimized_model_filepath = f"{stem}.onnx"
            onnxruntime.InferenceSession(paths[2], tidy, cpu)
            session = onnxruntime.InferenceSession(f"{stem}.onnx", providers=cpu)
    except Exception as error:
        raise InputError(
            f"paddle2onnx cannot convert this model ({error!s:.300}). Use --format paddle."
        ) from error
    names = [name for name, _, _ in graph.inputs]
    return lambda *given: session.run(None, dict(zip(names, given, strict=True)))


@contextmanager
def _quiet() -> Iterator[None]:
    """Captures the converters' output, including from C++, and shows it only if they fail."""
    sys.stdout.flush()
    kept = [os.dup(1), os.dup(2)]
    with tempfile.TemporaryFile() as said:
        try:
            for stream in (1, 2):
                os.dup2(said.fileno(), stream)
            with open(1, "w", closefd=False) as text, redirect_stdout(text):
                yield
            said.truncate(0)
        finally:
            for stream, descriptor in enumerate(kept, 1):
                os.dup2(descriptor, stream)
                os.close(descriptor)
            said.seek(0)
            sys.stderr.write(said.read().decode(errors="replace"))
