"""Mixtures of Gaussian processes for replicated fields and curves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from bnpreg._chains import one_blas_thread
from bnpreg._inputs import Training
from bnpreg._inputs.response import UNBOUNDED, WILD_SPANS
from bnpreg._inputs.scaling import compress, fences, tame_moments
from bnpreg._samplers.sampler import Sampler
from bnpreg._saving import VersionedEstimator
from bnpreg._typing import Floats, Ints, Plain
from bnpreg.distribution import Distribution, NormalMixture
from bnpreg.regression import _sampling
from bnpreg.regression._base import MixtureRegressor
from bnpreg.regression._predictive import Rescaled
from bnpreg.regression._priors import AUTO, CONCENTRATION_CONSTRAINTS, fixed_or_gamma, is_auto
from bnpreg.spacetime import _field_inputs
from bnpreg.spacetime._cluster_sampler import ClusterSampler
from bnpreg.spacetime._covariance import default_kernels, distinct_rows
from bnpreg.spacetime._field_sampler import Fields, covariances
from bnpreg.spacetime._gaussian import root
from bnpreg.spacetime._joint import Joint
from bnpreg.spacetime._kriging import Kriging, Targets
from bnpreg.spacetime._readings import Readings
from bnpreg.spacetime._sitewise_sampler import SitewiseSampler, choices

VARIANCE_PRIOR = (3.0, 2.0)
MAX_TERMS = 200
MAX_FEATURE_CELLS = 100_000_000
MAX_LATENT_CELLS = 1_000_000_000
_SHARED = ("n_jobs", "random_state", "verbose", "warm_start", "standardize")


@dataclass(kw_only=True, repr=False, eq=False)
class SpatialDDP(VersionedEstimator):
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
        As for every regressor.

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
    n_chains: int = 4
    n_warmup: int = 100
    n_draws: int = 50
    thin: int = 1
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool | int = False
    warm_start: bool = False
    standardize: bool = True

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{name: MixtureRegressor._parameter_constraints[name] for name in _SHARED},
        **CONCENTRATION_CONSTRAINTS,
        "kernel": [Kernel, AUTO],
        "noise_kernel": [Kernel, AUTO, None],
        "shared_variance": ["boolean"],
        "common_surface": ["boolean"],
        "sitewise": ["boolean"],
        "choice_kernel": [Kernel, AUTO],
        "max_components": [Interval(Integral, 1, 10_000, closed="both"), AUTO],
        "n_chains": [Interval(Integral, 1, None, closed="left")],
        "n_warmup": [Interval(Integral, 0, None, closed="left")],
        "n_draws": [Interval(Integral, 1, None, closed="left")],
        "thin": [Interval(Integral, 1, None, closed="left")],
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
        self._validate_params()
        sites, axes = _field_inputs.read_coordinates(coordinates)
        values = _field_inputs.read_fields(fields, len(sites))
        rules, terms = _field_inputs.learn_covariates(X, values.shape, self.standardize)
        design = self._learn_design(sites, values, terms)
        design.update(axes=axes, covariates=rules)

        parameters, weights = self.get_params(deep=False), np.ones(len(values))
        if np.isfinite(design["fences"]).all():
            values = compress(values, *design["fences"])
        values = (values - design["location"]) / design["scale"]
        # The runner fingerprints these arrays, so that it continues only on the same data.
        data = Training(terms, np.zeros(0, np.intp), [], values, values, values, X_location=sites)
        if self.warm_start and hasattr(self, "_run"):
            run: Plain = vars(self)["_run"]
            _sampling.check_continuation(run, data, weights, parameters)
        else:
            run = _sampling.new_run(data, weights, parameters) | {"design": design}
        with one_blas_thread():
            run = _sampling.extend_run(
                run,
                _prepare,
                data,
                weights,
                parameters,
                n_jobs=self.n_jobs,
                verbose=bool(self.verbose),
            )

        self._run = run
        self._values, self._terms = values, terms
        self.draws_ = draws = run["draws"]
        self.label_draws_, self.label_draw_indices_ = run["labels"], run["label_indices"]
        self.term_names_ = np.array(rules["term_names"], dtype=object)
        self.kernels_ = {
            name: kernel.clone_with_theta(draws[f"{name}_kernel"].mean(axis=(0, 1)))
            for name, kernel in design["kernels"].items()
        }
        smooth = terms @ draws["coef"].mean(axis=(0, 1)) + _mean_surfaces(draws)
        self.surfaces_ = design["location"] + design["scale"] * smooth
        return self

    def _learn_design(self, sites: Floats, values: Floats, terms: Floats) -> Plain:
        for name in ["shared_variance", "common_surface"] if self.sitewise else ["choice_kernel"]:
            if getattr(self, name) != getattr(SpatialDDP, name):
                raise ValueError(f"{name} does not apply when sitewise is {self.sitewise}.")
        size = (
            (4 if self.sitewise else 50)
            if is_auto(self.max_components)
            else int(self.max_components)
        )
        if self.sitewise and size < 2:
            raise ValueError("max_components must be at least 2 when sitewise is True.")
        if self.sitewise and len(distinct_rows(sites)[0]) < len(sites):
            raise ValueError("With sitewise, no two sites may coincide. Average their readings.")
        if terms.shape[2] > MAX_TERMS or values.size * terms.shape[2] > MAX_FEATURE_CELLS:
            raise ValueError(
                f"X may give at most {MAX_TERMS} terms, and replicates × sites × terms may be at "
                f"most {MAX_FEATURE_CELLS:,}; they are {(*values.shape, terms.shape[2])}."
            )
        if self.sitewise and values.size * size * self.n_chains * self.n_draws > MAX_LATENT_CELLS:
            raise ValueError(
                "With sitewise, replicates × sites × max_components × n_chains × n_draws may be "
                f"at most {MAX_LATENT_CELLS:,}. Lower n_draws and raise thin."
            )
        location, scale, tame = 0.0, 1.0, UNBOUNDED
        if self.standardize:
            ordered = np.sort(values[~np.isnan(values)])
            tame = fences(ordered, WILD_SPANS)
            location, scale = tame_moments(ordered, *tame)
            scale = scale or 1e-6 * (abs(location) or 1.0)
        design = {
            "sites": sites,
            "location": location,
            "scale": scale,
            "fences": tame,
            "kernels": self._kernels(sites),
            "sitewise": bool(self.sitewise),
            "common_surface": bool(self.common_surface),
            "variance_prior": None if self.shared_variance else VARIANCE_PRIOR,
            "concentration": fixed_or_gamma(self, "concentration", (2, 2)),
            "n_components": size,
        }
        for name, covariance in covariances(design).items():
            try:
                covariance.kernel(sites[:1])  # scikit-learn checks its lengths against the axes
                root(covariance.matrix(covariance.centre))
            except ValueError as error:
                parameter = "kernel" if name == "surface" else f"{name}_kernel"
                raise ValueError(f"{parameter} does not suit these sites: {error}") from None
        return design

    def _kernels(self, sites: Floats) -> dict[str, Kernel]:
        given = {"surface": self.kernel, "noise": self.noise_kernel}
        if self.sitewise:
            given["choice"] = self.choice_kernel
        auto = default_kernels(sites)
        kernels = {name: auto[name] if is_auto(k) else k for name, k in given.items()}
        noise = kernels["noise"]
        kernels["noise"] = auto["white"] if noise is None else noise + auto["white"]
        return {name: clone(kernel) for name, kernel in kernels.items()}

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
            _field_inputs.encode_covariates(design["covariates"], X, len(points)),
        )
        kriging = Kriging(design, self.draws_, _fields(self._values, self._terms), targets)
        units = design["location"], design["scale"]
        rows = np.arange(len(points), dtype=float)[:, None]
        marginals = NormalMixture(Rescaled(kriging, *units), rows, kriging.n_draws)
        return Joint(marginals, partial(_simulate, kriging, *units))

    def predict(
        self, coordinates: Any, X: Any = None, *, replicate: Any = None, return_std: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        """The predictive mean at each point, and with `return_std` the standard deviation.

        The other arguments are those of :meth:`predict_distribution`.
        """
        distribution = self.predict_distribution(coordinates, X, replicate=replicate)
        return (distribution.mean(), distribution.std()) if return_std else distribution.mean()


def _fields(values: Floats, terms: Floats) -> Fields:
    terms = np.broadcast_to(terms, (len(terms), values.shape[1], terms.shape[2]))
    return Fields(np.nan_to_num(values), Readings(~np.isnan(values)), terms)


def _prepare(design: Plain, data: Training) -> Callable[[int], Sampler]:
    return partial(_sampler, design, _fields(data.y, data.X))


def _sampler(design: Plain, fields: Fields, chain: int) -> Sampler:
    return (SitewiseSampler if design["sitewise"] else ClusterSampler)(design, fields)


def _mean_surfaces(draws: Plain) -> Floats:
    total, shape = np.zeros(1), draws["coef"].shape[:2]
    for index in np.ndindex(shape):
        if "latent" in draws:
            taken = choices(draws["latent"][index])
        else:
            taken = draws["labels"][index][:, None]
        total = total + np.take_along_axis(draws["surfaces"][index], taken, axis=0)
    return total / np.prod(shape)


def _simulate(
    kriging: Kriging, location: float, scale: float, rows: Ints, size: int, rng: np.random.Generator
) -> Floats:
    return location + scale * kriging.simulate(rows, size, rng)
