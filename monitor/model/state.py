"""The interface through which components save and restore checkpoint state."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from monitor.model.arrays import copy_records

# A tree of dicts with text keys, lists, arrays, bytes, text, numbers and None.
State = dict[str, Any]


class Stateful:
    """Saves the attributes in `SAVED`, and restores them to an identically configured instance.

    A saved tree shares nothing that the live object changes, so another thread can encode it.
    """

    SAVED: ClassVar[tuple[str, ...]] = ()

    def save(self) -> State:
        return {name: _copy_value(getattr(self, name)) for name in self.SAVED}

    def restore(self, state: State) -> None:
        for name in self.SAVED:
            attribute = getattr(self, name)
            if isinstance(attribute, Stateful):
                attribute.restore(state[name])
            else:
                setattr(self, name, _copy_value(state[name]))


def _copy_value(value: Any) -> Any:
    if isinstance(value, Stateful):
        return value.save()
    return value.copy() if isinstance(value, np.ndarray | list | dict) else value


def split_fields(table: NDArray[Any]) -> Any:
    """Return a structured array as a dict of views of its fields, and a plain one as it is."""
    return {name: table[name] for name in table.dtype.names} if table.dtype.names else table


def save_records(table: NDArray[Any]) -> Any:
    return split_fields(copy_records(table))


def restore_records(table: NDArray[Any], state: Any) -> None:
    """Fill `table` from the result of `save_records`."""
    if table.dtype.names:
        for name, field in state.items():
            table[name] = field
    else:
        table[...] = state
