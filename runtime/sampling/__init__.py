"""Playing an agent in a batch of envs, to learn or to be scored."""
