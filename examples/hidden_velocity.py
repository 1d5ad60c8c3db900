"""Tasks that need memory: CartPole and Pendulum, with their velocities hidden.

oarlock train memory-cartpole.yaml               with recurrent=0, it cannot balance
"""

import gymnasium

POSITIONS = {"CartPole-v1": [0, 2], "Pendulum-v1": [0, 1]}  # the observation's other columns go


def make(task: str) -> gymnasium.Env:
    env, kept = gymnasium.make(task, disable_env_checker=True), POSITIONS[task]
    space = gymnasium.spaces.Box(env.observation_space.low[kept], env.observation_space.high[kept])
    return gymnasium.wrappers.TransformObservation(env, lambda obs: obs[kept], space)
