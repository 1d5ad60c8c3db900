# TD3: land on the moon with two throttles (needs the box2d extra)
algorithm: td3
env: {id: LunarLanderContinuous-v3}
total_steps: 200_000
updates_per_step: 0.5
