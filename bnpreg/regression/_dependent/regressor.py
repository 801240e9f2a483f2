"""What the regressors whose weights depend on x have in common."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions

from bnpreg._inputs import Training
from bnpreg._inputs.table import select_columns
from bnpreg._samplers.blocked import Block, Rows, as_columns
from bnpreg._samplers.completions import CompletingSampler
from bnpreg._samplers.experts.linear import LinearExpert
from bnpreg._samplers.experts.selecting import SelectingExpert
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Floats, Ints, Plain
from bnpreg.regression._base.priors import AUTO, CONCENTRATION_CONSTRAINTS, fixed_or_gamma, is_auto
from bnpreg.regression._base.regressor import MixtureRegressor
from bnpreg.regression._dependent.completions import Completions, atom_features, complete_training
from bnpreg.regression._dependent.first_labels import first_labels
from bnpreg.regression._dependent.gate_features import learn_coordinates
from bnpreg.regression._linear.atoms import LINEAR_ATOM_CONSTRAINTS, LinearAtomPriors
from bnpreg.regression._linear.features import expand, features, learn_encoding, learn_smooth

PILOT_SWEEPS, PILOT_ROWS = 100, 4000
# The share of rows in the last component that rejects a truncation: in a pilot, and in the end.
PILOT_TOLERANCE, TOLERANCE = 0.01, 0.05
INCLUSION_PRIOR = 0.5
TRUNCATION_CONSTRAINTS = [AUTO, Interval(Integral, 2, 1000, closed="both")]


@dataclass(kw_only=True, repr=False, eq=False)
class DependentWeightsRegressor(LinearAtomPriors, MixtureRegressor):
    """A truncated mixture of normal atoms; a subclass supplies the gate."""

    weight_features: Any = None
    atom_features: Any = None
    concentration: float | None = None
    concentration_prior: Any = "auto"
    max_components: int | str = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MixtureRegressor._parameter_constraints,
        **LINEAR_ATOM_CONSTRAINTS,
        **CONCENTRATION_CONSTRAINTS,
        "atoms": [StrOptions({"constant", "linear", "gp"})],
        "weight_features": ["array-like", None],
        "atom_features": ["array-like", None],
        "max_components": TRUNCATION_CONSTRAINTS,
    }
    # The sizes that "auto" tries in turn, by parameter.
    _truncations: ClassVar[dict[str, tuple[int, ...]]] = {"max_components": (16, 28, 48)}
    _auto_concentration_prior: ClassVar[tuple[float, float]] = (2, 2)

    @abstractmethod
    def _learn_gate(self, design: Plain, data: Training, values: Floats) -> Plain:
        """The gate's entries of the design, given the others and the rows' linear terms."""

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Plain:
        """Fit again whenever the full chains outgrow a truncation that a short one did not."""
        model, resumed = copy(self), self.warm_start and hasattr(self, "draws_")
        while True:
            fitted = MixtureRegressor._fit(model, X, y, sample_weight)
            design = fitted["_design"]
            shares = self._overflow(design, fitted["draws_"])
            reached = {name: share for name, share in shares.items() if share > TOLERANCE}
            larger = {
                name: tuple(size for size in self._sizes(name) if size > design[name])
                for name in reached
            }
            if resumed or not any(larger.values()):
                break
            sizes = {name: larger.get(name) or (design[name],) for name in shares}
            model.__dict__["_truncations"] = sizes
        for name, share in reached.items():
            warnings.warn(
                f"{share:.0%} of the rows pass every stick with {name}={design[name]}, so the fit "
                f"may differ from the infinite model's. Raise {name}.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return fitted

    def _sizes(self, parameter: str) -> tuple[int, ...]:
        size = getattr(self, parameter)
        return self._truncations[parameter] if is_auto(size) else (size,)

    def _learn_design(self, data: Training, rng: np.random.Generator) -> Plain:
        in_weights = self._columns("weight_features", data)
        in_atoms = [] if self.atoms == "constant" else self._columns("atom_features", data)
        if self.atoms == "constant" and self.atom_features is not None:
            raise ValueError("atom_features does not apply when atoms='constant'.")
        if not in_weights:
            raise ValueError("weight_features must hold at least one column.")
        encoding = learn_encoding(data, list(dict.fromkeys(in_atoms + in_weights)))
        values = features(encoding, data.X).values
        n_linear = 1 + int(np.isin(encoding["source"], in_atoms).sum())
        design = {
            "encoding": encoding,
            "n_linear": n_linear,
            "smooth": learn_smooth(encoding, values[:, :n_linear]) if self.atoms == "gp" else None,
            "coordinates": learn_coordinates(encoding["source"], values, data, in_weights),
            "concentration": fixed_or_gamma(self, "concentration", self._auto_concentration_prior),
            "selects": False,
        }
        design["atoms"] = self._atom_prior(atom_features(design, values), data.y)
        design |= self._learn_gate(design, data, values)
        return design | self._choose_truncation(design, data, rng)

    def _columns(self, parameter: str, data: Training) -> list[int]:
        selection = getattr(self, parameter)
        if selection is None:
            return list(range(len(data.names)))
        return np.flatnonzero(select_columns(selection, data.names, parameter)).tolist()

    def _choose_truncation(self, design: Plain, data: Training, rng: np.random.Generator) -> Plain:
        """Raise each "auto" size until a short chain does not reach its end."""
        untried = {name: list(self._sizes(name)) for name in self._truncations}
        if len(data.y) > PILOT_ROWS:
            data = data.take(rng.choice(len(data.y), PILOT_ROWS, replace=False))
        chosen: Plain = {}
        reached = list(untried)
        while reached:
            chosen |= {name: untried[name].pop(0) for name in reached}
            if not any(untried.values()):
                break
            sampler = self._sampler_builder(design | chosen, data)(0)
            sampler.initialize(rng)
            sampler.run(rng, 0, PILOT_SWEEPS, 2 * PILOT_SWEEPS)
            shares = self._overflow(design | chosen, sampler.draw(rng))
            reached = [name for name in shares if untried[name] and shares[name] > PILOT_TOLERANCE]
        return chosen

    @staticmethod
    def _overflow(design: Plain, draws: Arrays) -> dict[str, float]:
        """For each truncation, the share of rows that pass every stick."""
        counts = draws["counts"].reshape(-1, design["max_components"])
        return {"max_components": float(counts[:, -1].sum() / counts.sum())}

    def _summarize(self, design: Plain, draws: Arrays) -> Plain:
        shares = self._overflow(design, draws)
        sizes = {f"{name}_": design[name] for name in shares}
        return sizes | {"truncation_error_": max(shares.values())}


class Occupancy(Block):
    """Records the number of rows in each component."""

    def draw(self, rows: Rows, rng: np.random.Generator) -> Arrays:
        return {"counts": np.bincount(rows.variables["labels"], minlength=rows.n_components)}


def sampler_builder(
    design: Plain,
    data: Training,
    make_gate: Callable[[Rows, Floats], Block],
    gate_features: Callable[[Floats], Floats] | Floats,
    driver: type[CompletingSampler] = CompletingSampler,
    n_groups: int = 1,
) -> Callable[[int], Sampler]:
    """From chain number to sampler. `make_gate` takes the rows and the gate's features.

    Those are a function of the completed linear terms, or an array if they need no completing.
    With several groups of components, chains start in the first component of some of them.
    """
    complete = ~np.isnan(expand(design["encoding"], data.X)).any(axis=1)
    order = complete.argsort(kind="stable")
    data, size = data.take(order), design["max_components"]
    completions = complete_training(
        design, data.X, gate_features if callable(gate_features) else gate_features[order]
    )
    values = features(design["encoding"], data.X).values
    labels = first_labels(design["coordinates"], values, design["n_linear"], data.y)
    most, stride = (size // 2, 1) if n_groups == 1 else (min(n_groups, 16), size)
    make_rows = partial(Rows, n_groups * size, data.y, data.lower, data.upper)
    make_driver = partial(
        driver,
        start=partial(_start, labels, most, stride),
        incomplete=completions.incomplete,
        candidates=completions.candidates,
        positions=order.argsort(),
    )
    return partial(_sampler, design, completions, make_rows, make_gate, make_driver)


def _start(
    labels: Callable[[int, np.random.Generator], Ints],
    most: int,
    stride: int,
    rng: np.random.Generator,
) -> Ints:
    return stride * labels(most, rng)


def _sampler(
    design: Plain,
    completions: Completions,
    make_rows: Callable[[], Rows],
    make_gate: Callable[[Rows, Floats], Block],
    make_driver: Callable[..., Sampler],
    chain: int,
) -> Sampler:
    # Each chain writes its own completions into its copy of the table.
    rows, table, d = make_rows(), as_columns(completions.table), len(design["atoms"]["mean"])
    arguments = rows.n_components, table[:d], completions.gaps, design["atoms"]
    expert = (
        SelectingExpert(*arguments, INCLUSION_PRIOR)
        if design["selects"]
        else LinearExpert(*arguments)
    )
    return make_driver(rows, [make_gate(rows, table[d:]), expert, Occupancy()], table=table)
