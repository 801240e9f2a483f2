"""The base class that owns `fit` and the `predict_*` methods of every mixture regressor."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from bnpreg._inputs import Training
from bnpreg._inputs.encoding import encode_rows, encode_training
from bnpreg._inputs.response import default_grid
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Components, Floats, Plain
from bnpreg.regression import _sampling
from bnpreg.regression._predictive import predictive

FORMAT_VERSION = 1
RUN_LENGTHS = {"n_chains": 4, "n_warmup": 200, "n_draws": 50, "thin": 2}


def _count(minimum: int) -> list[Any]:
    return [Interval(Integral, minimum, None, closed="left"), StrOptions({"auto"})]


@dataclass(kw_only=True, repr=False, eq=False)
class MixtureRegressor(RegressorMixin, BaseEstimator, metaclass=ABCMeta):
    """A regressor whose posterior draws are normal mixtures.

    A model is a dataclass that adds its priors as fields and implements three hooks. Only
    `_learn_design` may read the parameters: the others see what was fitted, so later calls to
    `set_params` cannot change a fitted model.
    """

    n_chains: int | str = 4
    n_warmup: int | str = 200
    n_draws: int | str = 50
    thin: int | str = 2
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool | int = False
    warm_start: bool = False
    categorical_features: Any = "from_dtype"
    y_bounds: tuple[float | None, float | None] = (None, None)
    y_transform: str | None = "auto"
    resolution: str | float | None = "auto"
    standardize: bool = True

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_chains": _count(1),
        "n_warmup": _count(0),
        "n_draws": _count(1),
        "thin": _count(1),
        "n_jobs": [Integral, None],
        "random_state": ["random_state", np.random.Generator],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "y_bounds": ["array-like"],
        "y_transform": [StrOptions({"auto"}), None],
        "resolution": [StrOptions({"auto"}), Interval(Real, 0, None, closed="neither"), None],
        "standardize": ["boolean"],
    }

    @abstractmethod
    def _learn_design(self, data: Training, rng: np.random.Generator) -> Plain:
        """Check the priors against the data, and fix all that is not sampled."""

    @staticmethod
    @abstractmethod
    def _sampler_builder(design: Plain, data: Training) -> Callable[[int], Sampler]:
        """Prepare the data once; return a picklable function from chain number to sampler.

        That function is called for every round of every chain, so it must be cheap.
        """

    @staticmethod
    @abstractmethod
    def _predictor(design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        """Return a picklable function from a few encoded rows to their mixture components.

        `draws` has leading axes (chain, draw); the components' draw axis runs through one
        chain after another.
        """

    def _summarize(self, design: Plain, draws: Arrays) -> Plain:
        """Public fitted attributes particular to the model, by name."""
        return {}

    def _run_lengths(self, data: Training) -> dict[str, int]:
        """What "auto" means for `n_chains`, `n_warmup`, `n_draws` or `thin`, given the data."""
        return {}

    def _group_columns(self) -> Sequence[str | int]:
        """Names or positions of columns that are categorical whatever their dtype."""
        return ()

    def _takes_vectors(self) -> bool:
        """Whether y may have several columns.

        If it has, the responses in `Training` are (n, d), and the model overrides
        `_distribution`, finding their "location" and "scale" in `_encoding["response"]`.
        """
        return False

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            Numbers, strings or categories. Any cell may be missing.
        y : array-like of shape (n_samples,)
            Numbers, the result of :func:`bnpreg.censored`, or a scikit-survival array.
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts. Fractions are allowed, and 0 drops a row.

        Returns
        -------
        self
        """
        self._validate_params()
        # Small matrices gain nothing from BLAS threads, and results would depend on their number.
        with _sampling.thread_pools().limit(limits=1, user_api="blas"):
            fitted = self._fit(X, y, sample_weight)
        # Only now is anything replaced, so a fit that fails leaves the last one usable.
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        vars(self).update(fitted)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Plain:
        """Return the fitted attributes by name."""
        parameters = self.get_params(deep=False)
        encoding, data, weights = encode_training(
            X,
            y,
            sample_weight,
            parameters,
            groups=self._group_columns(),
            vectors=self._takes_vectors(),
        )
        resumed = self.warm_start and hasattr(self, "_run")
        if resumed:
            run: Plain = vars(self)["_run"]
            _sampling.check_continuation(run, data, weights, parameters)
        else:
            run = _sampling.new_run(data, weights, parameters)
        repeated = data.take(_sampling.chain_rows(run, weights, 1)[0])
        if not resumed:
            rng = np.random.default_rng(_sampling.stream(run, 0))
            run["design"] = self._learn_design(repeated, rng)
        lengths = RUN_LENGTHS | self._run_lengths(repeated)
        lengths |= {key: int(parameters[key]) for key in RUN_LENGTHS if parameters[key] != "auto"}
        run = _sampling.extend_run(
            run,
            self._sampler_builder,
            data,
            weights,
            lengths,
            n_jobs=self.n_jobs,
            verbose=bool(self.verbose),
        )
        response = encoding["response"]
        fitted = {
            "_format_version": FORMAT_VERSION,
            "_encoding": encoding,
            "_run": run,
            "_design": run["design"],
            "n_features_in_": len(data.names),
            "draws_": run["draws"],
            "label_draws_": run["labels"],
            "label_draw_indices_": run["label_indices"],
        }
        if data.y.ndim == 1:
            fitted |= {"y_grid_": default_grid(response), "resolution_": response["step"]}
        if encoding["named"]:
            fitted["feature_names_in_"] = np.array(data.names, dtype=object)
        return fitted | self._summarize(run["design"], run["draws"])

    def _encode(self, X: Any) -> Floats:
        """New rows in the form of `Training.X`."""
        check_is_fitted(self, "draws_")
        return encode_rows(self._encoding, X, type(self).__name__)

    def _distribution(self, encoded: Floats, draws: Arrays) -> Any:
        """The distribution of y for encoded rows, under draws with leading axes (chain, draw)."""
        n_chains, n_draws = next(iter(draws.values())).shape[:2]
        components = self._predictor(self._design, draws)
        return predictive(
            self._encoding["response"], components, encoded, n_chains * n_draws, self.n_jobs
        )

    def predict_distribution(self, X: Any) -> Any:
        """The posterior predictive distribution of y for each row.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            Any cell may be missing. A category not seen in training counts as missing.

        Returns
        -------
        Distribution
        """
        return self._distribution(self._encode(X), self.draws_)

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The predictive mean.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the standard deviation of a new response.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
        std : ndarray of shape (n_samples,)
            Only if `return_std`.
        """
        distribution = self.predict_distribution(X)
        return (distribution.mean(), distribution.std()) if return_std else distribution.mean()

    def predict_density(self, X: Any, y_grid: ArrayLike | None = None) -> Floats:
        """The predictive density of every row on one grid.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
        y_grid : array-like of shape (n_points,), default=`y_grid_`

        Returns
        -------
        ndarray of shape (n_samples, n_points)
        """
        return self.predict_distribution(X).density(self.y_grid_ if y_grid is None else y_grid)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike = (0.05, 0.5, 0.95)) -> Floats:
        """Predictive quantiles, in the order asked.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
        quantiles : array-like of shape (n_levels,), default=(0.05, 0.5, 0.95)
            Levels between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, n_levels)
        """
        return self.predict_distribution(X).quantiles(quantiles)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = self._takes_vectors()
        return tags

    def __setstate__(self, state: Plain) -> None:
        version = state.get("_format_version", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This model was saved in format {version}, but this release of bnpreg reads "
                f"formats up to {FORMAT_VERSION}. Upgrade bnpreg."
            )
        # scikit-learn's warning about its own version does not apply to plain data.
        vars(self).update({key: value for key, value in state.items() if key != "_sklearn_version"})
