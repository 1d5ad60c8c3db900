"""Trains d3rlpy's TD3+BC, with its paper's settings, on one thread. Prints its score and speed.

python d3rlpy_td3bc.py LOG.npz ENV UPDATES EPISODES
"""

import json
import sys
import time

import d3rlpy
import gymnasium
import numpy as np
import torch
from d3rlpy.logging import NoopAdapterFactory


def main() -> None:
    log, env, (updates, episodes) = np.load(sys.argv[1]), sys.argv[2], map(int, sys.argv[3:])
    torch.set_num_threads(1)
    d3rlpy.seed(0)
    names = "observations", "actions", "rewards", "terminals", "timeouts"
    data = d3rlpy.dataset.MDPDataset(*(log[name].astype(np.float32) for name in names))
    scaler = d3rlpy.preprocessing.StandardObservationScaler()
    algorithm = d3rlpy.algos.TD3PlusBCConfig(observation_scaler=scaler).create()
    began = time.process_time()
    algorithm.fit(data, updates, updates, logger_adapter=NoopAdapterFactory(), show_progress=False)
    rate = updates / (time.process_time() - began)
    score = d3rlpy.metrics.evaluate_qlearning_with_environment(
        algorithm, gymnasium.make(env), episodes
    )
    print(json.dumps({"score": score, "rate": rate}))


if __name__ == "__main__":
    main()
