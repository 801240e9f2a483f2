"""The similarities of a product partition model: their parameters, samplers and predictions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval, StrOptions

from bnpreg._inputs import Training
from bnpreg._inputs.table import select_columns
from bnpreg._samplers.urn.categorical import CategoricalSimilarity
from bnpreg._samplers.urn.factors import Similarity
from bnpreg._samplers.urn.members import CallableSimilarity, GowerSimilarity
from bnpreg._samplers.urn.normal import NormalSimilarity, VarianceSimilarity
from bnpreg._samplers.urn.student import StudentSimilarity
from bnpreg._typing import Arrays, Floats, Plain
from bnpreg.regression._base.priors import AUTO, POSITIVE
from bnpreg.regression._partition.callable_similarity import CallableColumns

NAMES = {"learned", "auxiliary", "double_dipper", "variance", "gower", "mode"}
SIMILARITY_CONSTRAINTS: dict[str, Any] = {
    "similarity": [StrOptions(NAMES), callable, Mapping],
    "coarsening": ["boolean"],
    "similarity_mean": [Interval(Real, -np.inf, np.inf, closed="neither"), AUTO],
    "similarity_variance": [POSITIVE, AUTO],
    "similarity_spread": [POSITIVE, AUTO],
    "similarity_df": [POSITIVE, None],
    "similarity_kappa": [POSITIVE, AUTO],
    "similarity_weight": [POSITIVE, AUTO],
    "similarity_rate": [POSITIVE, AUTO],
}
DEFAULTS = {"mean": 0.0, "variance": 0.1, "spread": 1.0, "kappa": 1.0, "weight": 0.1, "rate": 1.0}
MAX_MEMBER_ROWS = 20_000  # for similarities whose sweeps take quadratic time


@dataclass(kw_only=True, repr=False, eq=False)
class SimilarityPriors:
    """The parameters that choose each column's similarity."""

    similarity: Any = "learned"
    coarsening: bool = False
    similarity_mean: float | str = "auto"
    similarity_variance: float | str = "auto"
    similarity_spread: float | str = "auto"
    similarity_df: float | None = None
    similarity_kappa: float | str = "auto"
    similarity_weight: float | str = "auto"
    similarity_rate: float | str = "auto"

    def _similarity_kinds(self, data: Training) -> list[Any]:
        """A name or a callable for each column."""
        if not isinstance(self.similarity, Mapping):
            kinds = [self.similarity] * len(data.names)
        else:
            kinds = ["learned"] * len(data.names)
            for column, kind in self.similarity.items():
                if not (callable(kind) or (isinstance(kind, str) and kind in NAMES)):
                    raise ValueError(
                        f"similarity for column {column!r} must be a callable or one of "
                        f"{sorted(NAMES)}, not {kind!r}."
                    )
                kinds[select_columns([column], data.names, "similarity").argmax()] = kind
        for name, kind, n_levels in zip(data.names, kinds, data.n_levels, strict=True):
            if kind == "mode" and not n_levels:
                raise ValueError(
                    f"similarity='mode' needs categories, but column {name!r} is read as numeric."
                )
            slow = callable(kind) or (kind == "gower" and not n_levels)
            if slow and len(data.y) > MAX_MEMBER_ROWS:
                raise ValueError(
                    f"The similarity of column {name!r} compares rows one by one, which is "
                    f"limited to {MAX_MEMBER_ROWS:,} rows; got {len(data.y):,}."
                )
        return kinds

    def _similarity_setting(self, name: str) -> float:
        value = getattr(self, f"similarity_{name}")
        return DEFAULTS[name] if value == "auto" else float(value)

    def _fixed_similarities(self, data: Training, kinds: list[Any], also_used: set[str]) -> Plain:
        """For each family of similarities in use: its `columns`, their `origin`, and settings.

        Numeric columns are centred on `origin`, since samplers score in single precision.
        """
        used = set(also_used)

        def setting(name: str) -> float:
            used.add(name)
            return self._similarity_setting(name)

        power = 1 / len(kinds) if self.coarsening else 1.0
        lines: dict[str, list[tuple[Any, ...]]] = {}
        for j, kind in enumerate(kinds):
            seen = data.X[~np.isnan(data.X[:, j]), j]
            origin = float(np.median(seen)) if len(seen) and not data.n_levels[j] else 0.0
            if kind == "learned":
                continue
            if callable(kind):
                lines.setdefault("callable", []).append((j, 0.0, power))
            elif data.n_levels[j]:
                rate = setting("rate") if kind in ("variance", "gower") else 1
                weight = setting("weight") if kind in ("auxiliary", "double_dipper") else 1
                share = 1 / len(kinds) if kind == "gower" else 1
                line = j, 0.0, data.n_levels[j], weight, power * rate * share
                lines.setdefault("categorical", []).append(line)
            elif kind == "variance":
                lines.setdefault(kind, []).append((j, origin, power * setting("rate")))
            elif kind == "gower":
                span = (np.ptp(seen) if len(seen) else 0) or np.inf
                rate = power * setting("rate") / (len(kinds) * span)
                lines.setdefault(kind, []).append((j, origin, rate))
            else:
                # A double dipper is the marginal of the values counted twice, over the plain one.
                parts = [(1, power)] if kind == "auxiliary" else [(2, power), (1, -power)]
                mean, variance = setting("mean") - origin, setting("variance")
                for copies, exponent in parts:
                    if self.similarity_df is None:
                        prior = mean, variance / copies, setting("spread"), exponent
                        lines.setdefault("normal", []).append((j, origin, *prior))
                    else:
                        used.add("df")
                        shape = setting("kappa"), self.similarity_df, variance, copies
                        lines.setdefault("student", []).append((j, origin, mean, *shape, exponent))
        for name in sorted({*DEFAULTS, "df"} - used):
            if getattr(self, f"similarity_{name}") not in ("auto", None):
                raise ValueError(f"similarity_{name} does not apply to any column's similarity.")
        if self.coarsening and "learned" in kinds:
            raise ValueError("coarsening does not apply to similarity='learned'.")

        families: Plain = {}
        for family, entries in lines.items():
            table = np.array(entries, dtype=float)
            columns = table[:, 0].astype(np.intp)
            rules: Plain = {
                "columns": columns,
                "origin": table[:, 1],
                "settings": table[:, 2:].copy(),
            }
            if family == "categorical":
                rules["kinds"] = [kinds[j] for j in columns]
            if family == "callable":
                rules |= CallableColumns.describe(data, columns, kinds)
            if family in ("gower", "callable"):
                rules["members"] = family_values(family, rules, data.X)
            families[family] = rules
        return families


def family_values(family: str, rules: Plain, X: Floats) -> Floats:
    """The columns of encoded rows as one family of similarities takes them."""
    values = (X[:, rules["columns"]] - rules["origin"]).clip(-1e15, 1e15)
    return np.ascontiguousarray(values * rules["settings"][:, 0] if family == "gower" else values)


def similarity_builder(family: str, rules: Plain, X: Floats) -> Callable[[], Similarity]:
    """A cheap, picklable function that makes one family's factor of the sampler."""
    values, settings = family_values(family, rules, X), rules["settings"]
    if "members" in rules and not np.array_equal(values, rules["members"], equal_nan=True):
        raise ValueError("sample_weight must be whole numbers with a Gower or callable similarity.")
    if family == "normal":
        return partial(NormalSimilarity, values, *settings.T)
    if family == "student":
        return partial(StudentSimilarity, values, settings)
    if family == "variance":
        return partial(VarianceSimilarity, values, settings[:, 0].copy())
    if family == "gower":
        return partial(GowerSimilarity, values)
    if family == "callable":
        return partial(CallableSimilarity, values, CallableColumns(rules).training_log_ratios)
    n_levels, weights, powers = settings.T.copy()
    return partial(
        CategoricalSimilarity, values, n_levels.astype(np.intp), rules["kinds"], weights, powers
    )


def log_ratios(family: str, rules: Plain, draws: Arrays, X: Floats) -> NDArray[np.floating]:
    """How much each row would change each cluster's log similarity: (draw, cluster, row)."""
    values = family_values(family, rules, X)
    total = np.zeros((*draws["weights"].shape, len(X)))
    if family == "callable":
        columns = CallableColumns(rules)
        for target, labels in zip(total, draws["member_labels"], strict=True):
            target[:] = columns.log_ratios(values, labels, len(target))
        return total
    terms = draws[f"{family}_terms"]
    for j, column in enumerate(values.T):
        seen = np.flatnonzero(~np.isnan(column))
        x = column[seen]
        if family == "categorical":
            total[..., seen] += terms[..., (rules["settings"][:j, 0].sum() + x).astype(np.intp)]
            continue
        fields = np.moveaxis(terms[:, :, j, None], -1, 0)
        if family == "gower":
            total[..., seen] += _gower(x, rules["members"][:, j], draws["member_labels"], *fields)
        elif family == "student":
            centre, curvature, offset, exponent = fields
            total[..., seen] += offset - exponent * np.log1p(curvature * (x - centre) ** 2)
        else:
            centre, curvature, offset = fields
            total[..., seen] += offset - curvature * (x - centre) ** 2
    return total


def _gower(
    x: Floats, members: Floats, labels: NDArray[np.int32], count: Floats, pair_sum: Floats
) -> Floats:
    distances = np.nan_to_num(np.abs(members[:, None] - x))
    to_row = np.stack([(line == np.arange(count.shape[1])[:, None]) @ distances for line in labels])
    before = pair_sum / np.maximum(count * (count - 1) / 2, 1)
    return before - (pair_sum + to_row) / np.maximum(count * (count + 1) / 2, 1)
