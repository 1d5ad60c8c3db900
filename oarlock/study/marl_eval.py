"""A comparison's runs in the JSON of marl-eval, which Mava and BenchMARL also write."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.study.across_tasks import Outcome, TaskRuns, on_every_task


def as_marl_eval(tasks: Sequence[TaskRuns]) -> bytes:
    suites = dict.fromkeys(each.task.suite for each in tasks)
    whole = {name: _suite([each for each in tasks if each.task.suite == name]) for name in suites}
    return json.dumps(whole, indent=1).encode()


def _suite(tasks: Sequence[TaskRuns]) -> dict[str, Any]:
    """marl-eval needs the same algorithms, seeds and number of evaluations throughout."""
    seeds = on_every_task(tasks)
    shared = sorted(set.intersection(*map(set, seeds.values()))) if seeds else []
    runs = [each.runs[name][seed] for each in tasks for name in seeds for seed in shared]
    count = min((len(run.curve) for run in runs if not run.has_failed), default=1)
    measures = {each.task.measure or "return" for each in tasks}
    metric = measures.pop() if len(measures) == 1 else "score"

    def entry(run: Outcome, others: dict[int, Outcome]) -> dict[str, Any]:
        curve = run.curve
        if run.has_failed:  # it keeps its last score, at the steps of the longest of its seeds
            steps = max((each.curve for each in others.values()), key=len)[:, 0]
            curve = np.column_stack([steps, np.interp(steps, *curve.T)])
        spread = curve[(np.arange(1, count + 1) * len(curve) // count - 1).clip(0)].tolist()
        points = {
            f"step_{number}": {"step_count": int(step), metric: [score]}
            for number, (step, score) in enumerate(spread, 1)
        }
        return points | {"absolute_metrics": {metric: [run.score]}}

    return {
        each.task.name: {
            name.replace(",", ";"): {
                f"seed_{seed}": entry(each.runs[name][seed], each.runs[name]) for seed in shared
            }
            for name in seeds  # it refuses a comma in a name
        }
        for each in tasks
    }
