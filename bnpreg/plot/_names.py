"""What to call columns, responses and rows."""

from collections.abc import Sequence
from typing import Any

from bnpreg._inputs.columns import as_labels, read_columns

MAX_CURVES = 50
MAX_NAMED_COLUMNS = 3


def named_columns(X: Any) -> tuple[list[Any], list[str]]:
    columns, names = read_columns(X)
    return columns, names or [f"x{j}" for j in range(len(columns))]


def response_name(model: Any) -> str:
    """The name of y, also from inside a pipeline or a search."""
    for inner in ("best_estimator_", "regressor_"):
        if hasattr(model, inner):
            return response_name(getattr(model, inner))
    if hasattr(model, "steps"):
        return response_name(model[-1])
    return getattr(model, "response_name_", "y")


def row_labels(X: Any, labels: Sequence[object] | None) -> Sequence[object]:
    """One label for each of a few rows; by default, the cells in which they differ."""
    columns, names = named_columns(X)
    if (n := len(columns[0])) > MAX_CURVES:
        raise ValueError(f"X has {n} rows, but a plot takes {MAX_CURVES}. Select a few rows.")
    if labels is not None:
        if isinstance(labels, str) or len(labels) != n:
            raise ValueError(f"labels must be a list with one label for each of the {n} rows.")
        return list(labels)
    cells = {}
    for column, name in zip(columns, names, strict=True):
        coded = as_labels(column, name)
        cells[name] = [cell_text(coded.values[code]) for code in coded.codes]
    if len(cells) > 1:
        cells = {name: texts for name, texts in cells.items() if len(set(texts)) > 1}
    if not 0 < len(cells) <= MAX_NAMED_COLUMNS:
        return [f"row {i}" if n > 1 else None for i in range(n)]
    return [", ".join(f"{name} = {texts[i]}" for name, texts in cells.items()) for i in range(n)]


def cell_text(value: object) -> str:
    return "missing" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
