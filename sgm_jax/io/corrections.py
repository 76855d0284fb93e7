"""The table in which a user pins or forbids pairs of nodes."""

import re
from os import PathLike
from pathlib import Path

from sgm_jax.errors import LARGEST_COORDINATE, InputError
from sgm_jax.io.tables import number_in, read_table
from sgm_jax.registration.options import Corrections

_BLANK = {"", "na", "n/a", "nan"}


def read_corrections(path: str | PathLike[str]) -> Corrections:
    """Read the columns `a_node` and `b_node`, and `action` (pin or forbid) if there is one.

    Rows copied from nodes.csv will do. A pin with one cell empty leaves the other node unmatched.
    """
    table = read_table(Path(path))
    own, other = table.column("a_node", "a"), table.column("b_node", "b")
    actions = table.column("action") if table.find("action") else [""] * len(own)
    pins, bans = [], []
    for line, action, *cells in zip(table.lines, actions, own, other, strict=True):
        first, second = (_name(cell, table.delimiter) for cell in cells)
        match action.casefold():
            case word if word == "pin" or word in _BLANK:
                pins.append((first, second))
            case "forbid" if first and second:
                bans.append((first, second))
            case "forbid":
                raise InputError(f"{path}: line {line}: a forbidden pair needs both its nodes.")
            case _:
                raise InputError(f"{path}: line {line}: action is {action!r}, not pin or forbid.")
    return Corrections(pins, bans)


def _name(cell: str, delimiter: str) -> str | None:
    """Ids come back from pandas, NumPy, R or a spreadsheet as `12.0`, `1.2e+01` and `1,200`."""
    thousands, decimal = ".," if delimiter == ";" else ",."
    digits = re.sub(rf"[{thousands} '](?=\d{{3}}\b)", "", cell)
    number = number_in(digits.replace(decimal, "."))
    if number.is_integer() and number < LARGEST_COORDINATE and not re.fullmatch("[0-9]+", cell):
        return str(int(number))
    return None if cell.casefold() in _BLANK else cell
