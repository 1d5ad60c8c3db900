"""Merges a config with those that it extends, and finds the folders that hold its code."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.config import Config, files
from oarlock.config.checking import config_class
from oarlock.config.fixed import PAST, RANDOM
from oarlock.config.names import flattened, is_within, plain
from oarlock.config.stored import absent_keys
from oarlock.config.stored_arrays import with_arrays_stored
from oarlock.config.unused import unused_keys
from oarlock.envs.make import usual_spelling

ENV_OPTIONS = ("kwargs", "wrappers", "time_limit")  # keys under env that are specific to one env
_CODE = re.compile(r"(?P<source>.+\.py|[^\W\d][\w.]*)(?P<name>:[^\W\d][\w.]*)")
_RUN_KEY = re.compile(r"init\.policy|data(\.source)?|fixed\..*")


class Source(NamedTuple):
    keys: dict[str, Any]
    places: dict[str, str]  # each key's file and line
    search: list[Path]  # the folders of the code that they name
    name: str | None = None
    stored: bool = False  # whether the keys are a run's own
    given: frozenset[str] = frozenset()  # the dotted keys that the user wrote
    notes: tuple[str, ...] = ()  # warnings about inherited keys
    runs: tuple[Path, ...] = ()  # the runs whose stored configs are among its layers


def compose(
    layers: Sequence[files.Layer],
    folders_of_run: Callable[[files.Layer, Path], list[Path]],
    other_env: bool = False,
) -> Source:
    """Merges the layers, later over earlier. ``other_env`` drops shipped layers' env options.

    ``folders_of_run`` returns the code folders for a layer that is a stored run's config.
    """
    runs = {index: x.path.parent for index, x in enumerate(layers) if x.path and is_stored(x)}
    folders = [[] if layer.is_shipped else [layer.folder.resolve()] for layer in layers]
    for index, run in runs.items():
        folders[index] = folders_of_run(layers[index], run)
    # The last one's folders come first, as for a config that extends nothing.
    earlier = [folder for own in folders[-2::-1] for folder in own]
    search = list(dict.fromkeys([*folders[-1], Path.cwd(), *earlier]))
    source = Source({}, {}, search, runs=tuple(runs.values()))
    for layer, own in zip(layers, folders, strict=True):
        keys = layer.keys
        if layer is not layers[-1]:
            keys = anchored(keys, own, search)
            keys = files.merge(absent_keys(keys, search), keys) if is_stored(layer) else keys
        source = _laid_over(source, keys, layer.places, not (layer.is_shipped or is_stored(layer)))
        for key in ENV_OPTIONS if other_env and layer.is_shipped else ():
            source.keys.get("env", {}).pop(key, None)
    return source


def overridden(source: Source, overrides: Mapping[str, Any] | None) -> Source:
    """The source with the overrides applied. Overridden keys lose their file locations."""
    names = _dotted(overrides or {})
    groups = {group for name in names for group in _with_groups(name)}
    places = {
        key: place
        for key, place in source.places.items()
        if key not in groups and names.isdisjoint(_with_groups(key))
    }
    keys = files.merge(source.keys, with_arrays_stored(overrides or {}))
    return source._replace(keys=keys, places=places, given=source.given | names)


def warnings_of(source: Source, overrides: Mapping[str, Any] | None, config: Config) -> list[str]:
    """The warnings that can be given without an env. ``config`` is built from these keys."""
    return [*source.notes, *unused_keys(config, overridden(source, overrides).given)]


def _dotted(keys: Mapping[str, Any]) -> frozenset[str]:
    return frozenset(map(plain, flattened(keys)))


def _with_groups(dotted: str) -> list[str]:
    """``a.b.c`` gives ``a``, ``a.b`` and ``a.b.c``."""
    return list(accumulate(dotted.split("."), "{}.{}".format))


def _get(keys: Mapping[str, Any], name: str) -> Any:
    return next((value for key, value in flattened(keys).items() if plain(key) == name), None)


def is_stored(layer: files.Layer) -> bool:
    path = layer.path
    return path is not None and path.name == "config.yaml" and path.with_name("run.json").exists()


def _laid_over(
    parent: Source, keys: Mapping[str, Any], places: Mapping[str, str], by_user: bool
) -> Source:
    if by_user:
        parent = _for_another_env(_for_another_algorithm(parent, keys), keys)
    child = overridden(parent, keys)
    given = child.given if by_user else parent.given - _dotted(keys)
    return child._replace(places=child.places | dict(places), given=given)


def _for_another_algorithm(parent: Source, keys: Mapping[str, Any]) -> Source:
    """If ``keys`` changes the algorithm, drops the keys that only the parent's algorithm has."""
    names = [_get(each, "algorithm") for each in (parent.keys, keys)]
    if None in names or names[0] == names[1]:
        return parent
    old, new = (config_class(name, parent.search) for name in names)
    before, after = ({plain(k): v for k, v in each.model_fields.items()} for each in (old, new))
    lost = before.keys() - after.keys()
    # `epsilon` is the exploration rate in some algorithms, and the optimiser's epsilon in others.
    if "epsilon" in before and ("optimiser" in before) != ("optimiser" in after):
        lost.add("epsilon")
    # A stored null means "decide later". Drop it, so that the new algorithm's default applies.
    unset = {plain(key) for key, value in parent.keys.items() if value is None}
    lost |= {key for key in unset & before.keys() if before[key].default is None}
    kept = {key: value for key, value in parent.keys.items() if plain(key) not in lost}
    own = {name.partition(".")[0] for name in _dotted(keys)}
    dropped = [key for key in parent.keys if key not in kept and plain(key) not in own]
    note = f"These inherited keys are for {names[0]}, and {names[1]} goes without them: "
    return parent._replace(
        keys=kept,
        given=frozenset(key for key in parent.given if key.partition(".")[0] not in lost),
        notes=(*parent.notes, f"{note}{', '.join(dropped)}.") if dropped else parent.notes,
    )


def _for_another_env(parent: Source, keys: Mapping[str, Any]) -> Source:
    """If ``keys`` changes the env, warns of the env options that are inherited. They are kept."""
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
    return parent._replace(notes=(*parent.notes, note)) if kept else parent


def anchored(value: Any, own: Sequence[Path], search: Sequence[Path], key: str = "") -> Any:
    """A parent's keys, with a full path for each file that another in ``search`` would shadow."""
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
    elif _RUN_KEY.fullmatch(key) and value.lower() not in (RANDOM, PAST):
        names, rivals, order, suffix = [value], [value], [Path.cwd(), *search], ""
    else:
        return value
    meant, found = _first(names, own), _first(rivals, order)
    return value if meant in (None, found) else f"{meant}{suffix}"


def _first(names: Sequence[str], folders: Sequence[Path]) -> Path | None:
    paths = (folder / name for folder in folders for name in names)
    return next((path for path in paths if os.path.lexists(path)), None)
