"""What the tests of learning from data share."""

from commands import succeed

from oarlock.config import files
from oarlock.config.checking import ALGORITHMS, config_class
from oarlock.config.names import flattened

ONLINE = [name for name in ALGORITHMS if not config_class(name).needs_data()]


def recorded(env, path, steps=60, player="random", *options):
    """``env`` is a config's group of that name."""
    keys = [files.as_override(key, x) for key, x in flattened({"env": env}).items()]
    succeed("record", player, *keys, "--steps", steps, "--out", path, *options)
    return str(path)
