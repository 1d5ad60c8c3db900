# MADDPG: a speaker names a landmark, and a listener goes there (continuous actions)
extends: maddpg-reference-continuous
env: {id: simple_speaker_listener}
