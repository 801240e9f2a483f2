"""The common-atoms model for a single-arm trial and a historical cohort."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_scalar
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from bnpreg._chains import Schedule, new_chain, run_chains
from bnpreg._inputs import Training
from bnpreg._inputs.columns import read_numbers
from bnpreg._table import Table
from bnpreg._typing import Bools, Components, Floats, Ints, Plain
from bnpreg.causal import _balance, _mixture, _overlap, _reading
from bnpreg.causal._comparison import Comparison, error_between, split_by_chain
from bnpreg.distribution import Distribution, NormalMixture, Transformed
from bnpreg.posterior._convergence import diagnose
from bnpreg.regression._base import report, sampling
from bnpreg.regression._base.priors import AUTO, mass_constraints, prior_vector, read_masses
from bnpreg.regression._base.sampled import SampledEstimator
from bnpreg.regression._linear.features import Features

RUN_LENGTHS = {"n_draws": 250}
KERNEL_PRIOR = np.array([0.5, 10, 4, 1])
MASSES = ("history_concentration", "trial_concentration")


@dataclass(kw_only=True, repr=False, eq=False)
class SyntheticControl(SampledEstimator):
    r"""A control arm for a single-arm trial, from historical patients with like covariates.

    The two arms mix the same clusters of covariates in their own proportions, and a trial
    patient can only join a cluster that holds historical ones. In each cluster k, arm s has
    its own normal model for the outcome:

    .. math::

        x \mid s \sim \sum_k \pi_{sk} \, q_k(x), \qquad
        y \mid x, s, k \sim N(\mu_{sk} + \beta_{sk}^\top x, \sigma_{sk}^2)

    The effect is the difference of the arms' mean outcomes, both over the trial's patients.
    Missing cells drop out of q. Trial patients with no historical counterpart are left out,
    with an :class:`OverlapWarning`.

    Parameters
    ----------
    match_on : {"covariates", "clusters"}, default="covariates"
        Compare a trial patient with historical ones of the same covariates, or, as in the paper,
        of the same cluster. Outcomes help to form clusters, so the latter can hide an effect.
    adjust : bool, default=True
        Regress on the covariates within clusters. False sets β = 0, as in the paper, and leaves
        the confounding within clusters in the effect.
    calibrate : bool, default=True
        Tilt `weights_` so that the covariates' means nearly match the trial's. False gives the
        paper's weights. The effects do not depend on it.
    y_transform : {"auto", "log"} or None, default="auto"
        The scale of the outcome model and of the effects. "auto" takes logarithms of a
        scikit-survival array, and leaves any other `y` as it is.
    max_components : int, default=15
    history_concentration, trial_concentration : float, optional
        The total mass of each arm's Dirichlet weights. Each is learned unless given.
    history_concentration_prior, trial_concentration_prior : (float, float) or "auto"
        The shape and rate of their gamma priors; "auto" is (10, 1).
    kernel_prior : (float, float, float, float) or "auto", default="auto"
        (κ, a, b, c): within a cluster, a standardised covariate has variance v ~ InvGamma(a, b)
        and mean N(0, v / κ), and the levels of a categorical one are Dirichlet(c). "auto" is
        (0.5, 10, 4, 1).
    n_chains, n_warmup, n_draws, thin, n_jobs, random_state, verbose, categorical_features
        As for every regressor. "auto" is 4 chains of 250 draws, after 200 sweeps and thinned by 2.
        A column with two values is always categorical.

    Attributes
    ----------
    weights_ : ndarray of shape (n_historical,)
        The weight of each historical patient, in the order of their rows. They sum to 1.
    treated_, unmatched_ : ndarray of shape (n_samples,)
        Masks of the trial patients, and of those among them with no historical counterpart.
    unmatched_reasons_ : dict
        For each reason why patients have no counterpart, the positions of their rows.
    balance_ : Table
        The covariates' means and standardised differences, before and after weighting.
    effect_ : ndarray of shape (n_chains * n_draws,)
        Draws of the mean outcome under the trial's treatment, less that under the history's.
        Like `cluster_effects_`, it exists only after a fit with `y`.
    cluster_labels_ : ndarray of shape (n_samples,)
        One clustering of the matched trial patients, largest cluster first; -1 for other rows.
    cluster_effects_ : ndarray of shape (n_chains * n_draws, n_clusters)
        Draws of the effect for the patients of each of those clusters.
    y_grid_ : ndarray of shape (100,)
        Points that span the outcomes, for curves.
    monte_carlo_error_ : float
        The standard error between chains of the weights, as a fraction of their sum, or if larger
        that of the mean effect, as a fraction of its posterior sd. Above 0.2, `fit` warns.
    draws_ : dict of ndarray
        The two masses; with `y`, also the "effect", and the "weights", "mean" and "variance" of
        the outcome's mixture by arm (history, trial) and cluster. The leading axes are
        (chain, draw).

    References
    ----------
    Chandra, Sarkar, de Groot, Yuan and Müller (2023). Bayesian nonparametric common atoms
    regression for generating synthetic controls in clinical trials. *JASA* 118, 2301-2314.
    """

    match_on: str = "covariates"
    adjust: bool = True
    calibrate: bool = True
    y_transform: str | None = "auto"
    max_components: int = 15
    history_concentration: float | None = None
    history_concentration_prior: Any = "auto"
    trial_concentration: float | None = None
    trial_concentration_prior: Any = "auto"
    kernel_prior: Any = "auto"
    categorical_features: Any = "from_dtype"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SampledEstimator._parameter_constraints,
        **mass_constraints(*MASSES),
        "kernel_prior": [AUTO, "array-like"],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "match_on": [StrOptions({"covariates", "clusters"})],
        "adjust": ["boolean"],
        "calibrate": ["boolean"],
        "y_transform": [StrOptions({"auto", "log"}), None],
        "max_components": [Interval(Integral, 1, 200, closed="both")],
    }

    def fit(self, X: Any, y: Any = None, treated: ArrayLike | None = None) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            The baseline covariates of both arms. Any cell may be missing.
        y : array-like of shape (n_samples,), optional
            Numbers, the result of :func:`bnpreg.censored`, or a scikit-survival array. Without
            it the weights depend on the covariates alone, so they can be fixed before any
            outcome is seen.
        treated : array-like of shape (n_samples,)
            True for a trial patient, and False for a historical one.

        Returns
        -------
        self
        """
        self._adopt(self._fit, X, y, treated)
        lengths = self._lengths(RUN_LENGTHS)
        n_sweeps = lengths["n_warmup"] + lengths["n_draws"] * lengths["thin"]
        report.warn_if_imprecise(self, n_sweeps, "its weights or effect is {:.2f} of their scale")
        return self

    def _fit(self, X: Any, y: Any, given_arms: Any) -> Plain:
        table, data = _reading.read_covariates(X, self.categorical_features)
        treated = _reading.read_arms(given_arms, len(data.X))
        response = None
        if y is not None:
            response, data = _reading.with_outcomes(data, y, self.y_transform)
        columns = _overlap.shared_columns(data, treated)
        reasons = _overlap.find_unmatched(data, treated, columns)
        unmatched = _overlap.report_unmatched(reasons, treated)

        trial = treated & ~unmatched
        order = np.r_[np.flatnonzero(~treated), np.flatnonzero(trial)]
        kept, arms, terms = data.take(order), treated[order].astype(np.intp), None
        if response is not None:
            _reading.check_events(kept, treated[order])
            terms = _mixture.outcome_terms(kept, arms, columns & self.adjust)
        run = sampling.new_run(data, np.ones(len(treated)), self.get_params())
        comparison = self._sample(kept, arms, columns, terms, run)

        weights, weights_error = comparison.history_weights()
        if self.calibrate:
            weights = _balance.calibrated(data, trial, ~treated, weights)
        clusters = np.full(len(treated), -1)
        clusters[trial] = comparison.trial_clustering()
        draws = {name: comparison.draws[name] for name in MASSES}
        fitted: Plain = {
            "_response": response,
            "_fingerprint": _reading.fingerprint(data),
            "n_features_in_": len(data.names),
            "treated_": treated,
            "unmatched_": unmatched,
            "unmatched_reasons_": {why: np.flatnonzero(rows) for why, rows in reasons.items()},
            "weights_": weights,
            "_weights_error": weights_error,
            "_balance": _balance.balance_columns(data, trial, ~treated, weights),
            "cluster_labels_": clusters,
        }
        if table["named"]:
            fitted["feature_names_in_"] = np.array(data.names, dtype=object)
        if response is not None and terms is not None:
            rng = np.random.default_rng(sampling.stream(run, 0))
            draws |= comparison.outcomes(terms, clusters[trial], rng)
            draws["mean"] = response["location"] + response["scale"] * draws["mean"]
            draws["variance"] *= response["scale"] ** 2
            draws["effect"] = np.sum(draws["weights"] * draws["mean"], axis=2) @ [-1, 1]
            fitted |= {
                "y_grid_": response["grid"],
                "effect_": draws["effect"],
                "cluster_effects_": response["scale"] * draws.pop("cluster_effects"),
            }
        by_chain = {k: v.reshape(comparison.n_chains, -1, *v.shape[1:]) for k, v in draws.items()}
        return fitted | {"draws_": by_chain}

    def _sample(
        self, data: Training, arms: Ints, columns: Bools, terms: Features | None, run: Plain
    ) -> Comparison:
        """Run the chains on rows sorted by arm."""
        prior = read_masses(self, **dict.fromkeys(MASSES, (10, 1)))
        prior["kernel"] = prior_vector(self, "kernel_prior", KERNEL_PRIOR)
        n_chains, n_warmup, n_draws, thin = self._lengths(RUN_LENGTHS).values()
        kernel = _mixture.kernel_statistics(data, columns)
        build = _mixture.sampler_builder(data, arms, kernel, terms, self.max_components, prior)
        _, draws, labels = run_chains(
            [build] * n_chains,
            [new_chain(sampling.stream(run, 2, chain)) for chain in range(n_chains)],
            Schedule(n_warmup, n_warmup, n_draws, thin, label_stride=1),
            n_jobs=self.n_jobs,
            verbose=bool(self.verbose),
        )
        return Comparison(
            {name: np.concatenate(values) for name, values in draws.items()},
            np.concatenate(labels) % np.int16(self.max_components),
            kernel[0],
            n_history=int(np.sum(arms == 0)),
            n_chains=n_chains,
            match_on_clusters=self.match_on == "clusters",
        )

    def _monte_carlo_error(self) -> float:
        if self._response is None:
            return self._weights_error
        batches = split_by_chain(self.effect_, len(self.draws_["effect"]))
        error = error_between(np.array([batch.mean() for batch in batches]))
        return max(self._weights_error, error / (float(self.effect_.std()) or 1.0))

    @property
    def balance_(self) -> Table:
        check_is_fitted(self, "weights_")
        notes = [
            "Differences are in pooled standard deviations.",
            f"The weights are worth {1 / np.sum(self.weights_**2):.0f} of "
            f"{len(self.weights_)} historical patients.",
        ]
        return Table(self._balance, notes + self._unmatched_notes())

    def _unmatched_notes(self) -> list[str]:
        count = self.unmatched_.sum()
        note = f"Left out: {count} of {self.treated_.sum()} trial patients, with no counterpart."
        return [note] if count else []

    def resample(self, size: int | None = None, random_state: Any = None) -> Ints:
        """A control cohort, drawn from the history with replacement by `weights_`.

        Parameters
        ----------
        size : int, optional
            The default is the number of matched trial patients.
        random_state : int or Generator, optional

        Returns
        -------
        ndarray of shape (size,)
            Positions among all the rows of X, as for ``X.iloc``.
        """
        check_is_fitted(self, "weights_")
        if size is None:
            size = int(np.sum(self.treated_ & ~self.unmatched_))
        check_scalar(size, "size", Integral, min_val=1)
        rng = np.random.default_rng(random_state)
        return rng.choice(np.flatnonzero(~self.treated_), size, p=self.weights_)

    def check_equivalence(self, X: Any, classifier: Any = None, random_state: Any = 0) -> Table:
        """Whether a classifier can tell the trial from the history, before and after weighting.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            The table given to :meth:`fit`, which the model does not keep.
        classifier : estimator, optional
            It must take `sample_weight` and have `predict_proba`. The default is a forest.
        random_state : int or Generator, default=0

        Returns
        -------
        Table
            The cross-validated "auc" for each set of "controls", and whether they count as
            "equivalent" to the trial, at an area below 0.6.
        """
        check_is_fitted(self, "weights_")
        data = _reading.read_covariates(X, self.categorical_features)[1]
        if _reading.fingerprint(data) != self._fingerprint:
            raise ValueError("X must be the table given to fit, with its rows in the same order.")
        seed = int(np.random.default_rng(random_state).integers(2**32))
        trial, history = self.treated_ & ~self.unmatched_, ~self.treated_
        return _balance.equivalence_table(data, trial, history, self.weights_, classifier, seed)

    def outcome_distribution(self) -> Distribution:
        """The outcome of a patient like the trial's, in the units of y.

        Returns
        -------
        Distribution
            Row 0 is under the history's treatment, and row 1 under the trial's.
        """
        check_is_fitted(self, "weights_")
        if self._response is None:
            raise ValueError("This model was fitted without outcomes. Pass y to fit.")
        weights, means, variances = (
            np.concatenate(self.draws_[name]).swapaxes(0, 1)
            for name in ("weights", "mean", "variance")
        )
        components = partial(_arm_components, weights, means, np.sqrt(variances))
        mixture = NormalMixture(components, np.arange(2.0), weights.shape[1])
        return Transformed(mixture, _reading.Log()) if self._response["log"] else mixture

    def survival(self, times: ArrayLike) -> Floats:
        """Draws of the survival curves of the synthetic control arm and of the trial.

        Parameters
        ----------
        times : array-like of shape (n_times,)

        Returns
        -------
        ndarray of shape (n_chains * n_draws, 2, n_times)
            The control arm comes first.
        """
        return self.outcome_distribution().draws.survival(times)

    def hazard_ratio(self, times: ArrayLike) -> Floats:
        """Draws of the trial's hazard over that of the synthetic control arm.

        Parameters
        ----------
        times : array-like of shape (n_times,)

        Returns
        -------
        ndarray of shape (n_chains * n_draws, n_times)
        """
        draws = self.outcome_distribution().draws
        if self._response["log"] and (read_numbers(times, "times") <= 0).any():
            raise ValueError("times must be positive, since both hazards are 0 at time 0.")
        hazards = draws.hazard(times)
        return hazards[:, 1] / hazards[:, 0]

    def summary(self) -> Table:
        """The posterior mean and sd of the effect and the masses, with their diagnostics.

        Returns
        -------
        Table
        """
        check_is_fitted(self, "weights_")
        traces = {name: self.draws_[name] for name in ("effect", *MASSES) if name in self.draws_}
        n_chains, n_draws = self.draws_[MASSES[0]].shape
        notes = [
            f"Chains: {n_chains}, of {n_draws} draws each.",
            f"Monte Carlo error of the weights: {self._weights_error:.3f} of their sum.",
        ]
        return diagnose(traces, np.zeros(n_chains, np.intp), notes + self._unmatched_notes())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _arm_components(weights: Floats, means: Floats, sds: Floats, arms: Floats) -> Components:
    rows = arms.astype(np.intp)
    return weights[rows], means[rows], sds[rows]
