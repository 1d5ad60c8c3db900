"""The built-in algorithms' configs, each of which builds its Model, Algorithm and Agent.

Paddle is imported only to build, so that a bad config is refused at once.
"""
