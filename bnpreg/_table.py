"""Small tables of results that need no dataframe library."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Table(dict[str, NDArray[Any]]):
    """Columns by name. It prints as a table, and ``pandas.DataFrame(table)`` converts it.

    Attributes
    ----------
    notes : list of str
        Sentences shown under the table.
    """

    def __init__(self, columns: dict[str, Any], notes: Sequence[str] = ()) -> None:
        super().__init__({name: np.asarray(values) for name, values in columns.items()})
        self.notes = list(notes)

    def _cells(self) -> list[list[str]]:
        return [[name, *map(_format, values.tolist())] for name, values in self.items()]

    def __repr__(self) -> str:
        columns = []
        for cells, values in zip(self._cells(), self.values(), strict=True):
            justify = str.rjust if values.dtype.kind in "iuf" else str.ljust
            columns.append([justify(cell, max(map(len, cells))) for cell in cells])
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        return "\n".join(lines + self.notes)

    def _repr_html_(self) -> str:
        head, *body = zip(*self._cells(), strict=True)
        rows = "".join(_html_row(row, "td") for row in body)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # The class keeps a notebook from reading dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore"><table>'
            f"<thead>{_html_row(head, 'th')}</thead><tbody>{rows}</tbody></table>{notes}</div>"
        )


def _format(value: Any) -> str:
    if value is None or value != value:
        return "-"
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def _html_row(cells: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
