"""Proposes the role of each tag, from its first readings and the words of its name."""

from collections.abc import Sequence

import numpy as np

from monitor.config.channels import ChannelSettings
from monitor.model.arrays import Floats
from monitor.model.readings import Cell
from monitor.model.snapshot import Role
from monitor.model.times import SECOND
from monitor.sources.tags.tokens import list_words
from monitor.validation.records import MAX_STATE_VALUES
from monitor.validation.validator import Validator

# Matched against the last word of a name, and the last two.
ROLE_WORDS = {
    Role.SETPOINT: "sp spt stpt setpt setpoint sollwert",
    Role.STATE: "status sts state mode cmd command alarm fault enable enabled run running",
    Role.COUNTER: "total totalizer count counter hours runtime kwh mwh",
    Role.ANGLE: "winddirection winddir azimuth heading",
}
ROLES_BY_WORD = {word: role for role, words in ROLE_WORDS.items() for word in words.split()}


def propose_roles(names: Sequence[str], heads: Floats) -> list[Role]:
    """A role in the file is never revised, so an uncertain one is left as MEASUREMENT."""
    roles = []
    for name, head, inferred in zip(names, heads, _infer_roles(heads), strict=True):
        words, values = (
            [word for word in list_words(name) if not word.isdigit()],
            head[np.isfinite(head)],
        )
        named = ROLES_BY_WORD.get("".join(words[-2:])) or ROLES_BY_WORD.get("".join(words[-1:]))
        changes, distinct = np.diff(values), set(values.tolist())
        is_contradicted = (named == Role.STATE and len(distinct) > MAX_STATE_VALUES) or (
            named == Role.COUNTER and 10 * (changes < 0).sum() > (changes > 0).sum()
        )
        if named and not is_contradicted:
            roles.append(named)
        elif inferred in (Role.COUNTER, Role.ANGLE):
            roles.append(inferred)
        else:  # A coarse measurement has few values in a short sample too.
            roles.append(Role.STATE if distinct == {0, 1} else Role.MEASUREMENT)
    return roles


def _infer_roles(heads: Floats) -> list[Role]:
    """Return the roles that the monitor itself would infer."""
    validator, values = Validator("", ChannelSettings()), np.ascontiguousarray(heads.T)
    validator.set_channels(tuple(map(str, range(len(heads)))), SECOND)
    cells = np.where(np.isnan(values), Cell.MISSING, Cell.FRESH).astype(np.uint8)
    validator.validate_rows(values, cells, 0, len(values))
    return [Role(code) for code in validator.records["role"].tolist()]
