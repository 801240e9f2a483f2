"""What the histogram estimators share once observations have become counts."""

from abc import ABCMeta, abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from bnpreg._inputs.columns import Column
from bnpreg._inputs.notices import warn
from bnpreg._inputs.table import check_columns
from bnpreg._saving import VersionedEstimator
from bnpreg._table import Table
from bnpreg._typing import Floats, Plain
from bnpreg.distribution._base import check_level
from bnpreg.histogram import _posterior
from bnpreg.histogram._arguments import as_rng, column_names, read_counts, read_observations
from bnpreg.histogram._chain import Chain
from bnpreg.histogram._islands import total_variation_error
from bnpreg.histogram._strength import choose_strength
from bnpreg.histogram.generators import Generator
from bnpreg.posterior import band

LARGE_ERROR = 0.02


class HistogramEstimator(DensityMixin, VersionedEstimator, metaclass=ABCMeta):
    strength: float | str
    method: str
    effort: float
    random_state: Any

    counts_: NDArray[np.intp]
    generator_: Generator
    mean_: Floats
    prior_mean_: Floats
    mean_error_: Floats
    tv_error_: float
    strength_: float
    method_: str
    n_features_in_: int
    _posterior: Plain
    _seed: int

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "strength": [Interval(Real, 0, np.inf, closed="neither"), StrOptions({"auto"})],
        "method": [StrOptions({"auto", "exact", "particles", "sticks"})],
        "effort": [Interval(Real, 0, np.inf, closed="neither")],
        "random_state": ["random_state", np.random.Generator],
    }

    @abstractmethod
    def score_samples(self, X: Any) -> Floats:
        """The log predictive density of each observation."""

    def score(self, X: Any, y: None = None) -> float:
        """The total of `score_samples`."""
        return float(self.score_samples(X).sum())

    def sample_posterior(self, n_draws: int = 1000, random_state: Any = None) -> Floats:
        """Draw histograms from the posterior, of shape ``(n_draws, *bin_shape)``."""
        check_scalar(n_draws, "n_draws", Integral, min_val=1)
        draws = _posterior.draw(*self._fitted(), n_draws, as_rng(random_state))
        return draws.reshape(n_draws, *self.mean_.shape)

    def credible_interval(self, level: float = 0.95, n_draws: int = 2000) -> tuple[Floats, Floats]:
        """The lower and upper ends of an equal-tailed interval for each bin's probability."""
        check_is_fitted(self)
        check_level(level)
        check_scalar(n_draws, "n_draws", Integral, min_val=2)
        return band(self.sample_posterior(n_draws, self._seed), level, method="central")

    def summary(self) -> Table:
        """Each bin's count and probability, and how precisely the posterior was computed.

        Returns
        -------
        Table
            The "bin", numbered in row-major order; its "count"; its "prior mean" and posterior
            "mean"; and the Monte Carlo error of the latter, "mcse".
        """
        check_is_fitted(self)
        columns = {
            "bin": np.arange(self.mean_.size),
            "count": self.counts_,
            "prior mean": self.prior_mean_,
            "mean": self.mean_,
            "mcse": self.mean_error_,
        }
        notes = [
            f"Method: {self.method_}, at strength {self.strength_:.4g}.",
            f"Monte Carlo error of the means: {self.tv_error_:.2g} in total variation"
            + (", which is too much." if self.tv_error_ > LARGE_ERROR else "."),
        ]
        return Table({name: values.ravel() for name, values in columns.items()}, notes)

    def moment(self, powers: ArrayLike, return_error: bool = False) -> float | tuple[float, float]:
        """The posterior mean of ∏ ν_x^powers[x], given one whole power for each bin.

        With `return_error`, also its Monte Carlo standard error, which is 0 if it is exact.
        """
        fitted = self._fitted()
        powers = read_counts(powers, self.mean_.shape, "powers")
        value, error = _posterior.moment(*fitted, powers, as_rng(self._seed))
        return (value, error) if return_error else value

    def _fitted(self) -> tuple[Chain, NDArray[np.intp], Plain]:
        check_is_fitted(self)
        return Chain(self.generator_.rates), self.counts_.ravel(), self._posterior

    def _fit(
        self, generator: Generator, counts: NDArray[np.intp], names: list[str] | None, **more: Any
    ) -> Self:
        """Compute everything, and only then replace the previous fit."""
        rng, shape = as_rng(self.random_state), generator.bin_shape
        if isinstance(self.strength, str):
            strength = choose_strength(generator.rates, counts, rng)
        else:
            strength = float(self.strength)
        generator = generator * strength
        chain = Chain(generator.rates)
        posterior = _posterior.compute(chain, counts, self.method, self.effort, rng)
        error = total_variation_error(posterior["mean_error"])
        if error > LARGE_ERROR:
            warn(
                f"mean_ has a Monte Carlo error of {error:.2g} in total variation; raise effort.",
                ConvergenceWarning,
            )
        self.__dict__.pop("feature_names_in_", None)
        if names:
            more["feature_names_in_"] = np.array(names, dtype=object)
        self.__dict__.update(
            more,
            _posterior=posterior,
            _seed=int(rng.integers(2**32)),
            n_features_in_=len(shape),
            counts_=counts.reshape(shape),
            strength_=strength,
            generator_=generator,
            method_=posterior["method"],
            prior_mean_=chain.stationary.astype(np.float64).reshape(shape),
            mean_=posterior["mean"].reshape(shape),
            mean_error_=posterior["mean_error"].reshape(shape),
            tv_error_=error,
            log_evidence_=posterior["log_evidence"][0],
            log_evidence_error_=posterior["log_evidence"][1],
        )
        return self

    def _read_new(self, X: Any) -> tuple[list[Column], list[str]]:
        """The columns of new observations and their names, checked against the fit."""
        check_is_fitted(self)
        columns, names = read_observations(X)
        named = hasattr(self, "feature_names_in_")
        fitted = list(getattr(self, "feature_names_in_", range(self.n_features_in_)))
        check_columns({"names": fitted}, named, names, len(columns), type(self).__name__)
        return columns, column_names(names, len(columns))

    def _sample_bins(self, n_samples: int, rng: np.random.Generator) -> tuple[Any, ...]:
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        cells = rng.choice(self.mean_.size, n_samples, p=self.mean_.ravel())
        return np.unravel_index(cells, self.mean_.shape)

    def _log_mean(self, bins: Any) -> Floats:
        return np.log(np.maximum(self.mean_[tuple(bins)], np.finfo(float).tiny))


def tabulate(bins: Any, shape: tuple[int, ...]) -> NDArray[np.intp]:
    """Flat counts, given one array of bin numbers for each axis."""
    return np.bincount(np.ravel_multi_index(tuple(bins), shape), minlength=np.prod(shape))
