"""The base of every object whose state goes into a checkpoint."""

from contextlib import suppress
from typing import Any

from oarlock.state.fields import TYPES, Names, fields_of, undeclared
from oarlock.state.restoring import Restorer, require_names
from oarlock.state.values import Saved, capture, kind_of


class Stateful(Saved):
    """Gives a class ``state_dict`` and ``load_state_dict``.

    The state is a tree of dicts and lists whose leaves are arrays and JSON values. Every attribute
    is saved, and one of an unknown type raises, so that nothing is dropped in silence. A class can
    change this with the three lists below, which extend those of its bases.
    """

    #: Attributes that the constructor rebuilds.
    not_saved: Names = ()
    #: Attributes that training changes, and that keep the types that the constructor gave them.
    saved_fields: Names = ()
    #: Attributes that the config sets. A checkpoint holds one only if code has changed it.
    setting_fields: Names = ()

    def state_dict(self) -> dict[str, Any]:
        """The state. NumPy arrays are not copied, so save it before training continues."""
        owner, fields, others = type(self).__name__, fields_of(self), undeclared(self)
        state = {
            name: capture(getattr(self, name), f"{owner}.{name}")
            for name in (*fields.saved, *others)
        }
        tags = {name: kind_of(getattr(self, name)) for name in others}
        for name in fields.settings:
            value = getattr(self, name)
            if isinstance(value, Saved):  # the constructor gives it its type
                state[name] = capture(value, f"{owner}.{name}")
                continue
            with suppress(TypeError):  # a function, such as a schedule
                state[name] = capture(value, name)
                if not isinstance(value, tuple):
                    tags[name] = kind_of(value)
        tags = {name: tag for name, tag in tags.items() if tag}
        return state | {TYPES: tags} if tags else state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Loads the state of an object that was built in the same way.

        The state may have attributes that this object has not set yet. Only settings, and
        ``saved_fields`` that are currently None, may be missing from it.
        """
        fields, restorer = fields_of(self), Restorer(self)
        needed = [name for name in fields.saved if getattr(self, name, None) is not None]
        require_names([*needed, *undeclared(self)], state, type(self).__name__)
        for name, saved in state.items():
            if name == TYPES or name in fields.not_saved:
                continue
            # Where the state has type tags, an undeclared attribute without one is plain JSON.
            # Any other value takes the type of the value that it replaces.
            is_plain = TYPES in state and name not in (*fields.saved, *fields.settings)
            restorer.set(name, saved, state.get(TYPES, {}).get(name, {} if is_plain else None))
