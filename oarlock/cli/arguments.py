"""The arguments that name a config and its keys, and their completion in a shell."""

import difflib
import glob
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from oarlock import configs
from oarlock.errors import InputError


class TakesKeys(typer.core.TyperCommand):
    """A command on which ``--seed 3`` and ``--seed=3`` stand for ``seed=3``."""

    def parse_args(self, context: Any, arguments: list[str]) -> Any:
        options = [name for p in self.get_params(context) for name in (*p.opts, *p.secondary_opts)]
        own = [name[2:] for name in options if name.startswith("--")]
        words, rest, keys = list(arguments), [], []
        while words and words[0] != "--":
            word = words.pop(0)
            name, equals, value = word.removeprefix("--").partition("=")
            has_value = equals or (words and not words[0].startswith("--"))
            # What is nearly an option is left to typer, which suggests that one.
            if word[:2] == "--" and has_value and not difflib.get_close_matches(name, own, 1, 0.8):
                name = "env.id" if name == "env" else name
                keys.append(f"{name}={value if equals else words.pop(0)}")
            else:
                rest.append(word)
        return super().parse_args(context, [*rest, *words, *keys])


def complete_config(incomplete: str) -> list[str]:
    shipped = sorted(path.stem for path in Path(configs.__file__).parent.glob("*.yaml"))
    nearby = sorted(glob.glob(f"{glob.escape(incomplete)}*"))  # noqa: PTH207 (it keeps ./)
    own = [name for name in nearby if name.endswith((".yaml", ".yml", ".json"))]
    return [name for name in shipped if name.startswith(incomplete)] + own


def complete_key(context: typer.Context, incomplete: str) -> list[str]:
    """The keys of the config's algorithm. No code of the user's runs at the press of a Tab."""
    from oarlock.config import Config, files
    from oarlock.config.checking import ALGORITHMS, config_class, key_names, respelled

    kind, name = Config, context.params.get("config")
    with suppress(InputError):
        algorithm = respelled(Config, files.read(files.find(name or ""))).get("algorithm")
        kind = config_class(algorithm) if str(algorithm).lower() in ALGORITHMS else Config
    return [f"{key}=" for key in key_names(kind) if key.startswith(incomplete)]


ConfigName = Annotated[
    str,
    typer.Argument(
        help="A name from `oarlock list`, or a YAML file.", autocompletion=complete_config
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KEY=VALUE]...", help="Such as seed=1, or --seed 1.", autocompletion=complete_key
    ),
]
