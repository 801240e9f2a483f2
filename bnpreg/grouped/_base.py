"""What the regressors for related groups share: the group column, and rows sorted by it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from bnpreg._inputs import Training, select_columns
from bnpreg._inputs.encoding import encode_rows
from bnpreg._samplers.blocked import Expert, Rows, as_columns
from bnpreg._samplers.experts.tilewise_linear import TilewiseLinearExpert
from bnpreg._samplers.gates.grouped import GroupedSampler, GroupGate
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Components, Floats, Ints, Plain
from bnpreg.grouped._components import GroupComponents, group_codes
from bnpreg.regression._base.priors import mass_constraints, read_masses
from bnpreg.regression._base.regressor import MixtureRegressor
from bnpreg.regression._base.run_length import affordable_run
from bnpreg.regression._linear.atoms import (
    LINEAR_ATOM_CONSTRAINTS,
    LinearAtomPriors,
    random_bands,
    residuals,
)
from bnpreg.regression._linear.features import Features, feature_names, features, learn_encoding

MAX_NUMBERS_IN_A_DRAW = 1_000_000
SIZE = [Interval(Integral, 2, 1000, closed="both")]


@dataclass(frozen=True)
class SortedRows:
    """The training rows in order of group, those of unknown group last."""

    data: Training
    groups: Ints
    """-1 where unknown."""
    positions: Ints
    """Where each of the given rows went."""
    columns: Floats
    terms: Features
    residuals: Floats

    def bands(self, limit: int, rng: np.random.Generator) -> Ints:
        return random_bands(self.residuals, self.terms.values.shape[1], limit, rng)


@dataclass(kw_only=True, repr=False, eq=False)
class GroupedRegressor(MixtureRegressor):
    """A mixture of linear regressions whose weights depend on a row's group.

    A model's design says how its components are laid out, in the terms of `GroupGate`:
    "n_shared" of them, then "n_own" for each of "n_units".
    """

    group: str | int | None = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MixtureRegressor._parameter_constraints,
        "group": [str, Integral, None],
    }

    @abstractmethod
    def _gate_design(self, n_groups: int) -> Plain:
        """The layout of the components, and the gate's "prior"."""

    @abstractmethod
    def _atom_prior(self, features: Features, y: Floats) -> Plain:
        """The prior of the linear expert."""

    @staticmethod
    @abstractmethod
    def _gate(design: Plain, groups: Ints, expert: Expert) -> GroupGate:
        """A new gate for rows of these groups."""

    @staticmethod
    def _expert(design: Plain, rows: SortedRows) -> Expert:
        size = _n_components(design)
        return TilewiseLinearExpert(size, rows.columns, rows.terms.gaps, design["atoms"])

    @staticmethod
    def _start(design: Plain, rows: SortedRows, gate: GroupGate, rng: np.random.Generator) -> Ints:
        """The labels of a new chain."""
        return rows.bands(design["n_shared"], rng)

    def _ranks(self, data: Training, design: Plain, terms: Features) -> Ints:
        """The gate's number for each group, in the order of `groups_`."""
        return np.arange(len(design["groups"]))

    def _group_columns(self) -> Sequence[str | int]:
        return () if self.group is None else (self.group,)

    def _truncation(self, design: Plain) -> int | None:
        """Each group's own components can run out long before all of them do."""
        return None if design["n_own"] else design["n_shared"]

    def _run_lengths(self, data: Training) -> dict[str, int]:
        is_group = select_columns(self._group_columns(), data.names, "group")
        n_groups = data.n_levels[is_group].sum()
        n_terms = 1 + data.n_levels[~is_group].clip(1).sum()
        return affordable_run((len(data.y) + 10 * n_groups) * (30 + n_terms) + n_terms**3)

    def _learn_design(self, data: Training, rng: np.random.Generator) -> Plain:
        is_group = select_columns(self._group_columns(), data.names, "group")
        column = int(is_group.argmax()) if is_group.any() else None
        levels = [None] if column is None else data.levels[column]
        if not levels:
            raise ValueError(f"The group column {self.group!r} has no values.")
        atoms = self.atoms if isinstance(self, LinearAtomPriors) else "linear"
        encoding = learn_encoding(data, np.flatnonzero(~is_group).tolist(), atoms)
        terms = features(encoding, data.X)
        design: Plain = self._gate_design(len(levels)) | {
            "column": column,
            "groups": levels,
            "encoding": encoding,
            "term_names": feature_names(encoding, data),
            "atoms": self._atom_prior(terms, data.y),
        }
        n_weights = design["n_units"] * (design["n_shared"] + design["n_own"])
        size = n_weights + _n_components(design) * (terms.values.shape[1] + 1)
        if size > MAX_NUMBERS_IN_A_DRAW:
            raise ValueError(
                f"With {len(levels)} groups in column {self.group!r}, each draw would hold {size} "
                f"numbers, and the limit is {MAX_NUMBERS_IN_A_DRAW}. Merge groups, allow fewer "
                "components, or use NestedDPRegressor, whose size does not grow with the groups."
            )
        design["ranks"] = self._ranks(data, design, terms)
        groups = group_codes(design, data.X)
        # A fractional weight can leave a group without rows.
        sizes = np.bincount(groups[groups >= 0], minlength=len(levels)).clip(1)
        return design | {"shares": sizes / sizes.sum()}

    @classmethod
    def _sampler_builder(cls, design: Plain, data: Training) -> Callable[[int], Sampler]:
        groups = group_codes(design, data.X)
        order = np.argsort(groups % (len(design["groups"]) + 1), kind="stable")
        data = data.take(order)
        terms = features(design["encoding"], data.X)
        rows = SortedRows(
            data,
            groups[order],
            np.argsort(order),
            as_columns(terms.values),
            terms,
            residuals(terms, data.y),
        )
        return partial(cls._sampler, design, rows)

    @classmethod
    def _sampler(cls, design: Plain, rows: SortedRows, chain: int) -> Sampler:
        expert = cls._expert(design, rows)
        gate = cls._gate(design, rows.groups, expert)
        responses = Rows(_n_components(design), rows.data.y, rows.data.lower, rows.data.upper)
        start = partial(cls._start, design, rows, gate)
        return GroupedSampler(responses, expert, gate, start, rows.positions)

    def _encode(self, X: Any) -> Floats:
        check_is_fitted(self, "draws_")
        return encode_rows(self._encoding, X, type(self).__name__, self._design["column"])

    @staticmethod
    def _predictor(design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        return GroupComponents(design, draws)

    def _labelled_predictor(self, design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        if not design["n_own"]:
            return self._predictor(design, draws)
        return GroupComponents(design, draws).labelled

    def _summarize(self, design: Plain, draws: Arrays) -> Plain:
        return {
            "groups_": np.array(design["groups"], dtype=object)[np.argsort(design["ranks"])],
            "term_names_": np.array(design["term_names"], dtype=object),
        }


@dataclass(kw_only=True, repr=False, eq=False)
class GroupedLinearRegressor(LinearAtomPriors, GroupedRegressor):
    """Linear atoms as in `LDDPRegressor`, with one mass across groups and one within."""

    concentration: float | None = None
    concentration_prior: Any = "auto"
    group_concentration: float | None = None
    group_concentration_prior: Any = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **GroupedRegressor._parameter_constraints,
        **LINEAR_ATOM_CONSTRAINTS,
        **mass_constraints("concentration", "group_concentration"),
    }


@dataclass(kw_only=True, repr=False, eq=False)
class CommonAndOwnRegressor(GroupedLinearRegressor):
    """Groups that draw from a common measure and from one of their own."""

    max_components: int = 20
    max_group_components: int = 8

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **GroupedLinearRegressor._parameter_constraints,
        "max_components": SIZE,
        "max_group_components": SIZE,
    }

    @abstractmethod
    def _sharing_prior(self) -> Plain:
        """What the gate needs besides the two masses."""

    def _gate_design(self, n_groups: int) -> Plain:
        masses = read_masses(self, concentration=(2, 2), group_concentration=(2, 2))
        return {
            "n_shared": self.max_components,
            "n_own": self.max_group_components,
            "n_units": n_groups + 1,  # the last holds the atoms of a new group
            "prior": masses | self._sharing_prior(),
        }


def _n_components(design: Plain) -> int:
    return design["n_shared"] + design["n_units"] * design["n_own"]
