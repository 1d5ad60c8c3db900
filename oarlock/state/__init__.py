"""An object's state: what a built-in class declares, and all that a user's class adds."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar

from oarlock.state import format_1
from oarlock.state.names import (
    PLAIN,
    TYPES,
    added,
    declared,
    layout,
    methods,
    settings,
    skipped,
)
from oarlock.state.restoring import Restorer, require_names
from oarlock.state.values import capture, kind_of

__all__ = ["Stateful"]


class Stateful:
    """Gives a class ``state_dict`` and ``load_state_dict``.

    The state is a tree of dicts and lists whose leaves are arrays and JSON values. It has every
    attribute, and one of an unknown type raises, so that nothing is dropped in silence: list in
    ``not_saved`` those that the constructor rebuilds.

    A built-in class lists what changes, as in ``_declared_state = "steps rng=_generator"``: the
    format's names, each with its attribute where that differs. Of the other attributes that it
    assigns, the public numbers are settings, which a state may lack, and the rest are left out.
    """

    not_saved: ClassVar[Sequence[str]] = ()
    _declared_state: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for base in cls.__mro__:
            methods(base)  # before anything patches them

    def state_dict(self) -> dict[str, Any]:
        """The state. NumPy attributes are not copied, so write it out before training on."""
        owner, own, movable = type(self).__name__, added(self), settings(self)
        state = {
            name: capture(getattr(self, attribute), f"{owner}.{attribute}")
            for name, attribute in (declared(self) | own).items()
        }
        kinds = {name: kind_of(getattr(self, attribute)) for name, attribute in own.items()}
        for name in movable:
            value = getattr(self, name)
            with suppress(TypeError):  # a subclass may have put a function there
                state[name] = capture(value, name)
                if type(value) is not tuple or name in layout(self).reassigned:  # not Adam's betas
                    kinds[name] = kind_of(value)
        kinds = {name: kind for name, kind in kinds.items() if kind}
        return state | {TYPES: kinds} if kinds else state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes the state of an object that was built in the same way.

        The state may have attributes that this object has not set yet, but must lack none.
        """
        names, left_out, restorer = layout(self), skipped(self), Restorer(self)
        held = {name for name, x in declared(self).items() if getattr(self, x) is not None}
        require_names(held | added(self).keys(), state, type(self).__name__)
        for name, saved in state.items():
            attribute = names.declared.get(name, name.removeprefix("."))
            if name == TYPES or attribute in left_out or format_1.is_retired(type(self), name):
                continue
            # A value with no note is plain, if it could have had one. Any other takes the type of
            # the value that it replaces.
            unnoted: Any = {} if TYPES in state and attribute not in names.built_in else None
            restorer.set(attribute, saved, state.get(TYPES, {}).get(name, unnoted))


def with_new_settings(saved: Any, before: Any, after: Any) -> Any:
    """``saved``, but with each plain value that a change of config moved, as it is ``after``.

    ``before`` and ``after`` are the states of new objects, built from the old and the new config.
    """
    if all(isinstance(tree, dict) for tree in (saved, before, after)):
        shared = before.keys() & after.keys()
        return {
            key: with_new_settings(value, before[key], after[key]) if key in shared else value
            for key, value in saved.items()
        }
    plain = all(isinstance(value, PLAIN) for value in (before, after))
    return after if plain and before != after else saved
