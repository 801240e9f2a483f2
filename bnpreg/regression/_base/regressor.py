"""The base class that owns `fit` and the `predict_*` methods of every mixture regressor."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from bnpreg._inputs import Training, response_intervals
from bnpreg._inputs.encoding import encode_rows, encode_training
from bnpreg._inputs.response import default_grid
from bnpreg._predictions import DistributionRegressor
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Components, Floats, Ints, Plain
from bnpreg.regression._base import report, sampling
from bnpreg.regression._base.diagnostics import PredictiveDiagnostics
from bnpreg.regression._base.predictive import is_narrow, predictive
from bnpreg.regression._base.prior_draws import holding_prior
from bnpreg.regression._base.sampled import SampledEstimator

N_PROBES = 10


@dataclass(kw_only=True, repr=False, eq=False)
class MixtureRegressor(PredictiveDiagnostics, DistributionRegressor, SampledEstimator):
    """A regressor whose posterior draws are normal mixtures.

    A model is a dataclass that adds its priors as fields and implements three hooks. Only
    `_learn_design` may read the parameters: the others see what was fitted, so later calls to
    `set_params` cannot change a fitted model.
    """

    warm_start: bool = False
    categorical_features: Any = "from_dtype"
    y_bounds: tuple[float | None, float | None] = (None, None)
    y_transform: str | None = "auto"
    resolution: str | float | None = "auto"
    standardize: bool = True

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SampledEstimator._parameter_constraints,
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

    def _labelled_predictor(self, design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        """Override this if `_predictor` leaves components out or moves them from their labels."""
        return self._predictor(design, draws)

    def _summarize(self, design: Plain, draws: Arrays) -> Plain:
        """Public fitted attributes particular to the model, by name."""
        return {}

    def _run_lengths(self, data: Training) -> dict[str, int]:
        """What "auto" means for `n_chains`, `n_warmup`, `n_draws` or `thin`, given the data."""
        return {}

    def _chain_models(self, design: Plain, n_chains: int) -> Ints:
        """A number for each chain, equal where chains sample the same posterior."""
        return np.zeros(n_chains, dtype=np.intp)

    def _truncation(self, design: Plain) -> int | None:
        """The most components that can be occupied, if the model sets a limit."""
        return design.get("n_components") if hasattr(self, "max_components") else None

    def _group_columns(self) -> Sequence[str | int]:
        """Names or positions of columns that are categorical whatever their dtype."""
        return ()

    def _is_straight(self) -> bool:
        """Whether components are linear in X as given, which rules out some transforms of y."""
        return True

    def _takes_vectors(self) -> bool:
        """Whether y may have several columns.

        If it has, the responses in `Training` are (n, d), and the predictor's components
        have mean vectors and covariance matrices, on trailing axes.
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
        self._adopt(self._fit, X, y, sample_weight)
        report.warn_if_imprecise(self, self._run["chains"][0]["sweep"])
        return self

    def sample_prior(self, X: Any, y: Any) -> Self:
        """A copy of this model that holds 200 draws from its prior.

        It predicts and plots like a fitted model, so ``predict_distribution(X).rvs()`` gives
        prior predictive draws.

        Parameters
        ----------
        X, y
            Data as for :meth:`fit`. They fix only what the priors take from data: scales,
            levels, the transform of y and any "auto" setting.

        Returns
        -------
        estimator
        """
        return holding_prior(self, X, y)

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Plain, Training, Floats]:
        return encode_training(
            X,
            y,
            sample_weight,
            self.get_params(deep=False),
            groups=self._group_columns(),
            vectors=self._takes_vectors(),
            straight=self._is_straight(),
        )

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Plain:
        """Return the fitted attributes by name."""
        parameters = self.get_params(deep=False)
        encoding, data, weights = self._read(X, y, sample_weight)
        resumed = self.warm_start and hasattr(self, "_run")
        if resumed:
            run: Plain = vars(self)["_run"]
            sampling.check_continuation(run, data, weights, parameters)
        else:
            run = sampling.new_run(data, weights, parameters)
        repeated = data.take(sampling.chain_rows(run, weights, 1)[0])
        if not resumed:
            rng = np.random.default_rng(sampling.stream(run, 0))
            run["design"] = self._learn_design(repeated, rng)
        run = self._extend(run, data, weights, self._lengths(self._run_lengths(repeated)))
        return self._attributes(encoding, data, weights, run) | {"_run": run}

    def _extend(self, run: Plain, data: Training, weights: Floats, lengths: Plain) -> Plain:
        return sampling.extend_run(
            run,
            self._sampler_builder,
            data,
            weights,
            lengths,
            n_jobs=self.n_jobs,
            verbose=bool(self.verbose),
        )

    def _attributes(self, encoding: Plain, data: Training, weights: Floats, run: Plain) -> Plain:
        design, response, n_chains = run["design"], encoding["response"], len(run["chains"])
        probes = data.X[data.spaced_rows(N_PROBES)]
        if response.get("lattice") is not None:
            components, n_draws = self._predictor(design, run["draws"]), n_chains * run["n_draws"]
            unrounded = predictive(response, components, probes, n_draws, None)
            response["narrow"] = is_narrow(unrounded, response["step"])
        # Each chain rounds fractional weights in its own way.
        rounded = (weights != weights.round()).any()
        fitted = {
            "_encoding": encoding,
            "_design": design,
            "_probes": probes,
            "n_features_in_": len(data.names),
            "response_name_": encoding["response_name"],
            "draws_": run["draws"],
            "label_draws_": run["labels"],
            "label_draw_indices_": run["label_indices"],
            "chain_models_": np.arange(n_chains)
            if rounded
            else self._chain_models(design, n_chains),
            "max_components_": self._truncation(design),
        }
        if data.y.ndim == 1:
            fitted |= {"y_grid_": default_grid(response), "resolution_": response["step"]}
            fitted["y_range_"] = response["extent"]
        if encoding["named"]:
            fitted["feature_names_in_"] = np.array(data.names, dtype=object)
        return fitted | self._summarize(design, run["draws"])

    def _encode(self, X: Any) -> Floats:
        """New rows in the form of `Training.X`."""
        check_is_fitted(self, "draws_")
        return encode_rows(self._encoding, X, type(self).__name__)

    def _distribution(self, encoded: Floats, draws: Arrays, labelled: bool = False) -> Any:
        """The distribution of y for encoded rows, under draws with leading axes (chain, draw)."""
        n_chains, n_draws = next(iter(draws.values())).shape[:2]
        predictor = self._labelled_predictor if labelled else self._predictor
        components = predictor(self._design, draws)
        return predictive(
            self._encoding["response"], components, encoded, n_chains * n_draws, self.n_jobs
        )

    def predict_distribution(self, X: Any) -> Any:
        """The posterior predictive distribution of y for each row.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            Any cell may be missing. A category not seen in training counts as missing,
            except that a grouped model takes it for a new group.

        Returns
        -------
        Distribution
        """
        return self._distribution(self._encode(X), self.draws_)

    def predict_labelled(self, X: Any) -> Any:
        """:meth:`predict_distribution`, with ``components()`` numbered as in `label_draws_`.

        It is slower for models that otherwise skip the components a row cannot join.
        """
        return self._distribution(self._encode(X), self.draws_, labelled=True)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """R² of the predictive mean; :mod:`bnpreg.metrics` scores whole distributions."""
        lower, upper = response_intervals(y)
        if not np.array_equal(lower, upper):
            raise ValueError(
                "R² is undefined for censored responses. Use bnpreg.metrics.log_score, or pass "
                "scoring=bnpreg.metrics.log_score_scorer."
            )
        return super().score(X, lower, sample_weight)

    def _followed(self, X: Any) -> Any:
        check_is_fitted(self, "draws_")
        return self._distribution(self._probes if X is None else self._encode(X), self.draws_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._takes_vectors()
        return tags
