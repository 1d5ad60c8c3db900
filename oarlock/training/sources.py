"""A config laid over those that it extends, and the folders in which its code is found."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.config import Config, files
from oarlock.config.checking import config_class, respelled
from oarlock.config.names import flattened, is_within, plain
from oarlock.config.stored import absent_keys, check_stored
from oarlock.config.unused import unused_keys
from oarlock.envs.make import usual_spelling
from oarlock.runs import own_code, trust
from oarlock.runs.run import Run, code_folders
from oarlock.runs.stored_config import algorithm_code, read_keys
from oarlock.runs.trust import Trust, sending_keys

ENV_OPTIONS = ("kwargs", "wrappers", "time_limit")  # under env: facts of one env
_CODE = re.compile(r"(?P<source>.+\.py|[^\W\d][\w.]*)(?P<name>:[^\W\d][\w.]*)")
_RUN_KEY = re.compile(r"init\.policy|fixed\..*")


class Source(NamedTuple):
    keys: dict[str, Any]
    places: dict[str, str]  # of the keys in their files
    search: list[Path]  # the folders of the code that they name
    name: str | None = None
    stored: bool = False  # whether the keys are a run's own
    given: frozenset[str] = frozenset()  # the dotted keys that the user wrote
    notes: tuple[str, ...] = ()  # warnings of what was inherited
    runs: tuple[Run, ...] = ()  # whose stored configs are among its layers


def read_source(
    config: str | os.PathLike[str] | Mapping[str, Any] | Source,
    other_env: bool = False,
    trusted: Trust = False,
) -> Source:
    """With ``other_env``, shipped configs lose the options of their own env."""
    if isinstance(config, Source):
        return config
    if isinstance(config, Mapping):
        return compose(files.chain(files.Layer(dict(config), Path())), other_env, trusted)
    path = files.find(os.fspath(config))
    layers = files.chain(files.read_layer(path))
    source = compose(layers, other_env, trusted)
    return source._replace(name=path.stem, stored=_is_stored(layers[-1]))


def compose(
    layers: Sequence[files.Layer], other_env: bool = False, trusted: Trust = False
) -> Source:
    """Lays each over those before it. Of a run's code, only its algorithm is imported here."""
    runs = {index: Run(x.path.parent) for index, x in enumerate(layers) if x.path and _is_stored(x)}
    for index, run in runs.items():
        trust.require(run, algorithm_code(files.merge({}, layers[index].keys)), trusted)
    # The last one's folders come first, as for a config that extends nothing.
    folders = [_folders(layer, runs.get(index)) for index, layer in enumerate(layers)]
    earlier = [folder for own in folders[-2::-1] for folder in own]
    search = list(dict.fromkeys([*folders[-1], Path.cwd(), *earlier]))
    source = Source({}, {}, search, runs=tuple(runs.values()))
    for layer, own in zip(layers, folders, strict=True):
        keys = layer.keys
        if layer is not layers[-1]:
            keys = anchored(keys, own, search)
            keys = files.merge(absent_keys(keys, search), keys) if _is_stored(layer) else keys
        source = _laid_over(source, keys, layer.places, not (layer.is_shipped or _is_stored(layer)))
        for key in ENV_OPTIONS if other_env and layer.is_shipped else ():
            source.keys.get("env", {}).pop(key, None)
    return source


def require_trust(source: Source, config: Config, trusted: Trust) -> None:
    """Before ``config``, which was made of these keys, is acted on."""
    for run in source.runs:
        keys = respelled(Config, read_keys(run)[0])
        obeyed = sending_keys(config, source.given)
        # Any code that is named may be found in the run's folders.
        code = own_code.named(config, also_given=False) if _names_code(run) else []
        vouched = [x["run"] for x in config.fixed.values() if type(x) is dict and x.get("trust")]
        trust.require(run, [*code, *(vouched if keys.get("fixed") else []), *obeyed], trusted)


def _names_code(run: Run) -> bool:
    """Only then are its folders searched, so that they cannot stand in for the user's own."""
    keys = read_keys(run)[0]
    return bool(algorithm_code(keys) or own_code.named(check_stored(keys)))


def overridden(source: Source, overrides: Mapping[str, Any] | None) -> Source:
    """The source with these keys in place of its own. They have no place in a file."""
    names = _dotted(overrides or {})
    groups = {group for name in names for group in _with_groups(name)}
    places = {
        key: place
        for key, place in source.places.items()
        if key not in groups and names.isdisjoint(_with_groups(key))
    }
    keys = files.merge(source.keys, overrides or {})
    return source._replace(keys=keys, places=places, given=source.given | names)


def warnings_of(source: Source, overrides: Mapping[str, Any] | None, config: Config) -> list[str]:
    """Those that need no env. ``config`` is what was made of these keys."""
    return [*source.notes, *unused_keys(config, overridden(source, overrides).given)]


def _dotted(keys: Mapping[str, Any]) -> frozenset[str]:
    return frozenset(map(plain, flattened(keys)))


def _with_groups(dotted: str) -> list[str]:
    """``a.b.c`` gives ``a``, ``a.b`` and ``a.b.c``."""
    return list(accumulate(dotted.split("."), "{}.{}".format))


def _get(keys: Mapping[str, Any], name: str) -> Any:
    return next((value for key, value in flattened(keys).items() if plain(key) == name), None)


def _is_stored(layer: files.Layer) -> bool:
    path = layer.path
    return path is not None and path.name == "config.yaml" and path.with_name("run.json").exists()


def _folders(layer: files.Layer, run: Run | None) -> list[Path]:
    if run is not None:
        return [*code_folders(run), layer.folder.resolve()] if _names_code(run) else []
    return [] if layer.is_shipped else [layer.folder.resolve()]


def _laid_over(
    parent: Source, keys: Mapping[str, Any], places: Mapping[str, str], by_user: bool
) -> Source:
    if by_user:
        parent = _for_another_env(_for_another_algorithm(parent, keys), keys)
    child = overridden(parent, keys)
    given = child.given if by_user else parent.given - _dotted(keys)
    return child._replace(places=child.places | dict(places), given=given)


def _for_another_algorithm(parent: Source, keys: Mapping[str, Any]) -> Source:
    """Without the keys that only the parent's algorithm has."""
    names = [_get(each, "algorithm") for each in (parent.keys, keys)]
    if None in names or names[0] == names[1]:
        return parent
    old, new = (config_class(name, parent.search) for name in names)
    before, after = ({plain(k): v for k, v in each.model_fields.items()} for each in (old, new))
    lost = before.keys() - after.keys()
    # It is the chance of a random action in one family, and the optimiser's in another.
    if "epsilon" in before and ("optimiser" in before) != ("optimiser" in after):
        lost.add("epsilon")
    # A run stores null where a default is decided later, which the new algorithm does its own way.
    unset = {plain(key) for key, value in parent.keys.items() if value is None}
    lost |= {key for key in unset & before.keys() if before[key].default is None}
    kept = {key: value for key, value in parent.keys.items() if plain(key) not in lost}
    own = {name.partition(".")[0] for name in _dotted(keys)}
    dropped = [key for key in parent.keys if key not in kept and plain(key) not in own]
    note = f"These inherited keys are for {names[0]}, and {names[1]} goes without them: "
    return parent._replace(
        keys=kept,
        given=frozenset(key for key in parent.given if key.partition(".")[0] not in lost),
        notes=parent.notes + (f"{note}{', '.join(dropped)}.",) * bool(dropped),
    )


def _for_another_env(parent: Source, keys: Mapping[str, Any]) -> Source:
    """The options of the parent's env stay, as they do under an override, but with a warning."""
    old, new = (_get(each, "env.id") for each in (parent.keys, keys))
    if None in (old, new) or usual_spelling(str(old)) == usual_spelling(str(new)):
        return parent
    own = _dotted(keys)
    kept = [
        name
        for name, value in flattened(files.merge(parent.keys, keys)).items()
        if any(is_within(plain(name), f"env.{key}") for key in ENV_OPTIONS)
        and plain(name) not in own
        and value not in (None, [])
    ]
    note = (
        f"{new} inherits what was written for {old}: {', '.join(kept)}. Repeat those that you "
        "mean, or clear them, as with `env.kwargs: {}`."
    )
    return parent._replace(notes=parent.notes + (note,) * bool(kept))


def anchored(value: Any, own: Sequence[Path], search: Sequence[Path], key: str = "") -> Any:
    """A parent's keys, with a full path for each file that a namesake in ``search`` would hide."""
    if "kwargs" in key:
        return value
    if isinstance(value, Mapping):
        prefix = key and f"{key}."
        return {k: anchored(v, own, search, plain(f"{prefix}{k}")) for k, v in value.items()}
    if isinstance(value, list):
        return [anchored(item, own, search, key) for item in value]
    if not isinstance(value, str):
        return value
    if code := _CODE.fullmatch(value):
        source, module = code["source"], code["source"].replace(".", "/")
        names = [source] if source.endswith(".py") else [f"{module}.py", f"{module}/__init__.py"]
        order, suffix = search, code["name"]
        # A package of the same name hides all of this one's modules.
        rivals = (
            names if source.endswith(".py") else [*names, f"{module.split('/')[0]}/__init__.py"]
        )
    elif _RUN_KEY.fullmatch(key) and value.lower() != "random":
        names, rivals, order, suffix = [value], [value], [Path.cwd(), *search], ""
    else:
        return value
    meant, found = _first(names, own), _first(rivals, order)
    return value if meant in (None, found) else f"{meant}{suffix}"


def _first(names: Sequence[str], folders: Sequence[Path]) -> Path | None:
    paths = (folder / name for folder in folders for name in names)
    return next((path for path in paths if os.path.lexists(path)), None)
