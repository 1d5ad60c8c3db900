"""`oarlock run` compiles a script's algorithm, and the script sees what it would have seen."""

import json
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("parl")

SCRIPT = """
import json
import numpy as np, paddle, parl
from paddle import nn

class Critic(parl.Model):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 1), nn.Linear(4, 1)

class Model(parl.Model):
    def __init__(self):
        super().__init__()
        self.mean, self.log_std, self.critic = nn.Linear(3, 1), nn.Linear(3, 1), Critic()

    def policy(self, obs):
        return self.mean(obs), self.log_std(obs).clip(-5, 1)

    def value(self, obs, action):
        both = paddle.concat([obs, action], 1)
        return self.critic.first(both), self.critic.second(both)

    def get_actor_params(self):
        return self.mean.parameters() + self.log_std.parameters()

    def get_critic_params(self):
        return self.critic.parameters()

paddle.seed(0)
seen = []
for _ in range(2):
    agent = parl.Agent(parl.algorithms.SAC(Model(), 0.99, 0.1, 0.2, 0.01, 0.01))
    for _ in range(5):
        obs, next_obs = paddle.randn([2, 8, 3])
        action = agent.alg.sample(obs)[0].numpy()
        rest = paddle.randn([8, 1]), next_obs, paddle.zeros([8, 1])
        seen += [action, *agent.alg.learn(obs, paddle.to_tensor(action), *rest)]
    agent.save("agent")
    seen += [agent.alg.predict(obs), *paddle.load("agent").values()]
    seen += agent.alg.target_model.parameters()
floats = np.linspace(0, 1e3, 6).reshape(2, 3)
for data in (floats, floats.T, floats[:0], floats.astype("f"), np.array(0.1), floats > 1):
    for options in ({}, {"dtype": "float32"}, {"dtype": "float32", "stop_gradient": False}):
        x = paddle.to_tensor(data, **options)
        seen += [x, x.shape, x.stop_gradient, x.dtype == paddle.float32]
print(json.dumps(np.concatenate([np.ravel(np.array(x)) for x in seen]).tolist()))
"""


def test_parls_sac_gives_the_same_numbers_compiled(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    compiled, eager = (
        subprocess.run(
            [sys.executable, "-m", "oarlock", "run", *options, "script.py"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        for options in ([], ["--no-compile"])
    )
    assert compiled.stderr.splitlines() == [
        f"oarlock: SAC.{name} is compiled." for name in ("sample", "learn", "predict")
    ]
    assert eager.stderr == ""
    np.testing.assert_allclose(json.loads(compiled.stdout), json.loads(eager.stdout), 1e-3, 1e-5)
