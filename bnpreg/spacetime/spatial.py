"""Mixtures of Gaussian processes for replicated fields and curves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from bnpreg._inputs import Training
from bnpreg._samplers.sampler import Sampler
from bnpreg._table import Table
from bnpreg._typing import Arrays, Floats, Plain
from bnpreg.distribution import Distribution
from bnpreg.posterior._convergence import diagnose, predictive_traces, quantile_error
from bnpreg.regression._base import report, sampling
from bnpreg.regression._base.priors import AUTO, CONCENTRATION_CONSTRAINTS, fixed_or_gamma, is_auto
from bnpreg.regression._base.sampled import SampledEstimator
from bnpreg.spacetime import _field_inputs
from bnpreg.spacetime._cluster_sampler import ClusterSampler
from bnpreg.spacetime._covariance import choose_kernels, distinct_rows
from bnpreg.spacetime._field_sampler import Fields
from bnpreg.spacetime._kriging import Targets, own_surfaces, predictive
from bnpreg.spacetime._sitewise_sampler import SitewiseSampler

RUN_LENGTHS = {"n_warmup": 100, "thin": 1}
VARIANCE_PRIOR = (3.0, 2.0)
MAX_LATENT_CELLS = 1_000_000_000
N_PROBES = 10


@dataclass(kw_only=True, repr=False, eq=False)
class SpatialDDP(SampledEstimator):
    r"""A Dirichlet process mixture of Gaussian-process surfaces.

    .. math::

        y_r(s) = \beta^\top x_r(s) + \theta_{k(r)}(s) + \varepsilon_r(s)

    Each replicate r, such as a day or a patient, takes one of a few surfaces and adds its own
    noise, which is a Gaussian process too. With time as the coordinate, this clusters curves.

    Kernels see the coordinates as given and the readings standardised. Each of their parameters
    that is not fixed is sampled: it is log-normal about its given value, within its bounds.

    Parameters
    ----------
    kernel : sklearn.gaussian_process.kernels.Kernel or "auto", default="auto"
        The covariance of a surface. "auto" is a Matérn 3/2 kernel with a length for each axis,
        plus a constant and an effect for each site.
    noise_kernel : Kernel, "auto" or None, default="auto"
        The covariance of a replicate about its surface, to which white noise is always added.
        "auto" is a Matérn 3/2 kernel plus a constant. None leaves the white noise alone.
    shared_variance : bool, default=False
        Give all clusters one scale. Otherwise some can be calm and others stormy.
    common_surface : bool, default=True
        Centre the surfaces on a Gaussian process that they share, rather than on 0.
    sitewise : bool, default=False
        Let each site of a replicate take its own surface, nearby sites tending to agree. This
        model has one scale and no common surface.
    choice_kernel : Kernel or "auto", default="auto"
        With `sitewise`, the covariance of the latent processes that choose. "auto" is
        exponential with variance 1.
    concentration : float, optional
        The mass of the process. It is learned unless given.
    concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of the gamma prior of a learned mass; "auto" is (2, 2).
    max_components : int or "auto", default="auto"
        The most surfaces: 50, or 4 with `sitewise`, where each costs time whether used or not.
    n_chains, n_warmup, n_draws, thin, n_jobs, random_state, verbose, warm_start, standardize
        As for every regressor. "auto" is 4 chains of 50 draws, after 100 sweeps and unthinned.

    Attributes
    ----------
    surfaces_ : ndarray of shape (n_replicates, n_sites)
        The posterior mean of each replicate without its noise: its latent trajectory.
    label_draws_ : ndarray of shape (n_chains, n_kept, n_replicates)
        For `posterior.partition` and `posterior.coclustering`. With `sitewise`, a replicate's
        label is its commonest surface.
    kernels_ : dict of Kernel
        The "surface", "noise" and any "choice" kernel, at the geometric means of their parameters.
    term_names_ : ndarray of shape (n_terms,)
    monte_carlo_error_ : float
        As for every regressor, from a new replicate at ten training sites.
    draws_ : dict of ndarray
        On the standardised scale, with leading axes (chain, draw): "coef", "surfaces",
        "concentration" and the `theta` of each kernel, such as "noise_kernel"; then "weights",
        "variance", "labels" and "common_ratio", or with `sitewise`, "latent" and "latent_means".

    References
    ----------
    Gelfand, Kottas and MacEachern (2005). Bayesian nonparametric spatial modeling with
    Dirichlet process mixing. *JASA* 100.

    Dunson and Herring (2006). Semiparametric Bayesian latent trajectory models. ISDS
    Discussion Paper 16, Duke University.

    Duan, Guindani and Gelfand (2007). Generalized spatial Dirichlet process models.
    *Biometrika* 94, 809-825.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> sites = np.linspace(0, 3, 12)
    >>> fields = np.tile([[2], [-2]], (15, 1)) * np.sin(sites) + rng.normal(0, 0.1, (30, 12))
    >>> model = SpatialDDP(random_state=0).fit(sites, fields)
    >>> model.predict([1.5, 1.5], replicate=[0, 1]).round()
    array([ 2., -2.])
    """

    kernel: Any = "auto"
    noise_kernel: Any = "auto"
    shared_variance: bool = False
    common_surface: bool = True
    sitewise: bool = False
    choice_kernel: Any = "auto"
    concentration: float | None = None
    concentration_prior: Any = "auto"
    max_components: int | str = "auto"
    warm_start: bool = False
    standardize: bool = True

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SampledEstimator._parameter_constraints,
        **CONCENTRATION_CONSTRAINTS,
        "kernel": [Kernel, AUTO],
        "noise_kernel": [Kernel, AUTO, None],
        "shared_variance": ["boolean"],
        "common_surface": ["boolean"],
        "sitewise": ["boolean"],
        "choice_kernel": [Kernel, AUTO],
        "max_components": [Interval(Integral, 1, 10_000, closed="both"), AUTO],
        "warm_start": ["boolean"],
        "standardize": ["boolean"],
    }

    def fit(self, coordinates: Any, fields: Any, X: Any = None) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        coordinates : array-like or dataframe of shape (n_sites, n_axes) or (n_sites,)
            Numbers or dates. Sites that coincide differ only in their white noise; `sitewise`
            refuses them.
        fields : array-like or dataframe of shape (n_replicates, n_sites)
            Any reading may be missing.
        X : array-like or dataframe, optional
            Covariates: a table with a row for each site, for each replicate, or for each
            reading, one replicate after another; or an array that broadcasts to
            (n_replicates, n_sites, n_features). A missing cell takes its expected value.

        Returns
        -------
        self
        """
        self._adopt(self._fit, coordinates, fields, X)
        report.warn_if_imprecise(self, self._run["chains"][0]["sweep"])
        return self

    def _fit(self, coordinates: Any, fields: Any, X: Any) -> Plain:
        sites, axes = _field_inputs.read_coordinates(coordinates)
        values, location, scale = _field_inputs.read_fields(fields, len(sites)), 0.0, 1.0
        if self.standardize:
            values, location, scale = _field_inputs.standardized(values)
        rules, terms = _field_inputs.learn_covariates(X, values.shape, self.standardize)
        lengths = self._lengths(RUN_LENGTHS)
        design = self._learn_design(sites, values.size * lengths["n_chains"] * lengths["n_draws"])
        design.update(axes=axes, covariates=rules, location=location, scale=scale)

        parameters, weights = self.get_params(deep=False), np.ones(len(values))
        # The runner fingerprints these arrays, so that it continues only on the same data.
        data = Training(terms, np.zeros(0, np.intp), [], values, values, values, X_location=sites)
        data = replace(data, X_scale=np.array([location, scale]))
        if self.warm_start and hasattr(self, "_run"):
            run: Plain = vars(self)["_run"]
            sampling.check_continuation(run, data, weights, parameters)
        else:
            run = sampling.new_run(data, weights, parameters) | {"design": design}
        run = sampling.extend_run(
            run, _prepare, data, weights, lengths, n_jobs=self.n_jobs, verbose=bool(self.verbose)
        )

        draws = run["draws"]
        smooth = terms @ draws["coef"].mean(axis=(0, 1)) + _mean_surfaces(draws)
        return {
            "_run": run,
            "_values": values,
            "_terms": terms,
            "draws_": draws,
            "label_draws_": run["labels"],
            "label_draw_indices_": run["label_indices"],
            "chain_models_": np.zeros(len(run["chains"]), np.intp),
            "max_components_": None if self.sitewise else design["n_components"],
            "term_names_": np.array(rules["term_names"], dtype=object),
            "surfaces_": location + scale * smooth,
            "kernels_": {
                name: kernel.clone_with_theta(draws[f"{name}_kernel"].mean(axis=(0, 1)))
                for name, kernel in design["kernels"].items()
            },
        }

    def _learn_design(self, sites: Floats, n_kept_cells: int) -> Plain:
        for name in ["shared_variance", "common_surface"] if self.sitewise else ["choice_kernel"]:
            if getattr(self, name) != getattr(SpatialDDP, name):
                raise ValueError(f"{name} does not apply when sitewise is {self.sitewise}.")
        automatic = 4 if self.sitewise else 50
        size = automatic if is_auto(self.max_components) else int(self.max_components)
        kernels = {"surface": self.kernel, "noise": self.noise_kernel}
        if self.sitewise:
            _check_sitewise(sites, size, n_kept_cells)
            kernels["choice"] = self.choice_kernel
        return {
            "sites": sites,
            "kernels": choose_kernels(kernels, sites),
            "sitewise": bool(self.sitewise),
            "common_surface": bool(self.common_surface),
            "variance_prior": None if self.shared_variance else VARIANCE_PRIOR,
            "concentration": fixed_or_gamma(self, "concentration", (2, 2)),
            "n_components": size,
        }

    def predict_distribution(
        self, coordinates: Any, X: Any = None, *, replicate: Any = None
    ) -> Distribution:
        """The distribution of a new reading at each point.

        Its ``rvs(size)`` draws all points jointly, with their spatial dependence.

        Parameters
        ----------
        coordinates : array-like or dataframe of shape (n_points, n_axes) or (n_points,)
            Training sites or any others.
        X : array-like or dataframe of shape (n_points, n_features) or (1, n_features), optional
        replicate : int or array-like of shape (n_points,), optional
            The row of the training fields to predict for. None means one new replicate.

        Returns
        -------
        Distribution
        """
        check_is_fitted(self, "draws_")
        design = self._run["design"]
        points, axes = _field_inputs.read_coordinates(coordinates)
        _field_inputs.check_axes(design["axes"], axes)
        targets = Targets.of(
            design["sites"],
            points,
            _field_inputs.read_replicates(replicate, len(points), len(self._values)),
            _field_inputs.read_terms(design["covariates"], X, len(points)),
        )
        return predictive(design, self.draws_, Fields.of(self._values, self._terms), targets)

    def predict(
        self, coordinates: Any, X: Any = None, *, replicate: Any = None, return_std: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        """The predictive mean at each point, and with `return_std` the standard deviation.

        The other arguments are those of :meth:`predict_distribution`.
        """
        distribution = self.predict_distribution(coordinates, X, replicate=replicate)
        return (distribution.mean(), distribution.std()) if return_std else distribution.mean()

    def summary(self, coordinates: Any = None, X: Any = None, *, replicate: Any = None) -> Table:
        """Diagnostics of predictions and parameters, as from a regressor's ``summary``.

        The arguments are those of :meth:`predict_distribution`. Without `coordinates`, it follows
        a new replicate at ten training sites.

        Returns
        -------
        Table
            A line such as "noise_kernel[0]" is for one entry of that kernel's `theta`.
        """
        check_is_fitted(self, "draws_")
        if coordinates is not None:
            followed = self.predict_distribution(coordinates, X, replicate=replicate)
        elif X is None and replicate is None:
            followed = self._probes()
        else:
            raise ValueError("X and replicate need coordinates.")
        parameters = self.draws_ | {
            f"{name}_kernel[{j}]": self.draws_[f"{name}_kernel"][..., j]
            for name, kernel in self.kernels_.items()
            for j in range(kernel.n_dims)
        }
        traces = predictive_traces(followed, len(self.chain_models_))
        traces |= report.scalar_traces(parameters)
        return diagnose(traces, self.chain_models_, report.notes(self))

    def _probes(self) -> Distribution:
        design, fields = self._run["design"], Fields.of(self._values, self._terms)
        sites = design["sites"]
        chosen = np.arange(0, len(sites), -(-len(sites) // N_PROBES))
        new = np.full(len(chosen), -1)
        targets = Targets.of(sites, sites[chosen], new, fields.features[0, chosen])
        return predictive(design, self.draws_, fields, targets)

    def _monte_carlo_error(self) -> float:
        return quantile_error(self._probes(), len(self.chain_models_))


def _check_sitewise(sites: Floats, size: int, n_kept_cells: int) -> None:
    if size < 2:
        raise ValueError("max_components must be at least 2 when sitewise is True.")
    if len(distinct_rows(sites)[0]) < len(sites):
        raise ValueError("With sitewise, no two sites may coincide. Average their readings.")
    if size * n_kept_cells > MAX_LATENT_CELLS:
        raise ValueError(
            "With sitewise, replicates × sites × max_components × n_chains × n_draws may be "
            f"at most {MAX_LATENT_CELLS:,}. Lower n_draws and raise thin."
        )


def _prepare(design: Plain, data: Training) -> Callable[[int], Sampler]:
    fields = Fields.of(data.y, data.X)
    # A worker process would get a contiguous copy, whose products round differently.
    return partial(_sampler, design, replace(fields, features=fields.features.copy()))


def _sampler(design: Plain, fields: Fields, chain: int) -> Sampler:
    return (SitewiseSampler if design["sitewise"] else ClusterSampler)(design, fields)


def _mean_surfaces(draws: Arrays) -> Floats:
    shape = draws["coef"].shape[:2]
    each = ({name: values[index] for name, values in draws.items()} for index in np.ndindex(shape))
    return sum(map(own_surfaces, each), np.zeros(1)) / np.prod(shape)
