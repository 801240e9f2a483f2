"""The generalised spatial Dirichlet process, in which each site takes its own surface."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from bnpreg._samplers.site_choices import redraw_choices
from bnpreg._typing import Arrays, Floats, Ints, Plain
from bnpreg.spacetime._field_sampler import COEF_VARIANCE, Fields, FieldSampler, draw_surface
from bnpreg.spacetime._gaussian import draw_gaussian, inverse_root, log_density, root
from bnpreg.spacetime._readings import Noise

N_PASSES = 2
N_STARTING_SWEEPS = 20


def choices(latent: NDArray[Any]) -> Ints:
    """The first surface whose latent value is positive, or else the last; axis -2 is dropped."""
    return np.cumprod(latent <= 0, axis=-2).sum(axis=-2)


class SitewiseSampler(FieldSampler):
    """y_r(s) = x_r(s) · β + θ_k(s) + ε_r(s), after Duan, Guindani and Gelfand (2007).

    θ_k ~ N(0, A) and ε_r ~ N(0, Σ). Site s takes the first k with z_rk(s) > 0, where
    z_rk ~ N(μ_k, H) and Φ(μ_k) ~ Beta(1, M); the last surface takes the rest. A, Σ and H are the
    "surface", "noise" and "choice" kernels. With unit variances in H, each site has a DP(M).
    """

    def __init__(self, design: Plain, fields: Fields) -> None:
        super().__init__(design, fields)
        mass, (shape, rate) = design["concentration"]
        self.recorded.append("surfaces")
        self.concentration = self.variable("concentration", mass or shape / rate, record=True)
        self.means = self.variable("latent_means", np.zeros(self.size - 1), record=True)
        n_replicates, n_sites = fields.values.shape
        self.latent = self.variable("latent", np.zeros((n_replicates, self.size - 1, n_sites)))

    def initialize(self, rng: np.random.Generator) -> None:
        """Surfaces start as two or three bands of the readings."""
        fields, observed = self.fields.filled(), self.fields.readings.observed
        n_bands = min(self.size, int(rng.integers(2, 4)))
        levels = np.quantile(fields[observed], (rng.permutation(n_bands) + 0.5) / n_bands)
        site_means = self.fields.values.sum(axis=0) / observed.sum(axis=0).clip(1)
        self.surfaces[:] = site_means + np.resize(levels, self.size)[:, None]
        labels = np.abs(fields[:, None] - levels[:, None]).argmin(axis=1)
        signs = np.where(labels[:, None] <= np.arange(self.size - 1)[:, None], 1, -1)
        self.latent[:] = signs * np.abs(rng.normal(size=self.latent.shape))
        # Noise is white at first, since smooth noise would take over the work of poor surfaces.
        for _ in range(N_STARTING_SWEEPS):
            residuals = self._residuals() * observed
            spread = np.mean(residuals[observed] ** 2) + 1e-6
            white = Noise(self.fields.readings, spread * np.eye(fields.shape[1]))
            self.update_surfaces(residuals, white, rng, tune=False)
            self.redraw_choices(residuals, white, rng)

    def labels(self) -> NDArray[Any]:
        """Each replicate's commonest surface."""
        taken = choices(self.latent)[..., None] == np.arange(self.size)
        return taken.sum(axis=1).argmax(axis=1)

    def draw(self, rng: np.random.Generator) -> Arrays:
        return super().draw(rng) | {"latent": self.latent.astype(np.float32)}

    def _residuals(self) -> Floats:
        own = np.take_along_axis(self.surfaces, choices(self.latent), axis=0)
        return self.fields.values - self.fields.features @ self.coef - own

    def update(self, rng: np.random.Generator, *, tune: bool) -> None:
        residuals = self._residuals()
        noise = self.update_noise(residuals, rng, tune)
        residuals = noise.complete(residuals, 1.0, rng)
        self.redraw_choices(residuals, noise, rng)
        self.update_surfaces(residuals, noise, rng, tune)
        self.update_coef(residuals, noise, rng)
        self.update_selection(rng, tune)

    def redraw_choices(self, residuals: Floats, noise: Noise, rng: np.random.Generator) -> None:
        precision = Noise(noise.readings, self.walkers["choice"].matrix).precision
        selection = self.latent, self.means, precision
        observed = noise.readings.observed.view(np.uint8)
        for _ in range(N_PASSES):
            redraw_choices(rng, *selection, residuals, noise.precision, self.surfaces, observed)

    def update_surfaces(
        self, residuals: Floats, noise: Noise, rng: np.random.Generator, tune: bool
    ) -> None:
        """Also keeps `residuals` up to date; those of missing readings stay as they are."""
        labels = np.where(noise.readings.observed, choices(self.latent), -1)
        walker = self.walkers["surface"]
        factor, used = root(walker.matrix), np.unique(labels[labels >= 0])
        for k in used:
            taken = (labels == k).astype(float)
            residuals += taken * self.surfaces[k]
            shift = np.sum(taken * (residuals @ noise.precision), axis=0)
            self.surfaces[k] = draw_surface(factor, noise.precision * (taken.T @ taken), shift, rng)
            residuals -= taken * self.surfaces[k]
        walker.update(partial(log_density, self.surfaces[used]), rng, tune=tune, n_steps=2)
        unused = np.setdiff1d(np.arange(self.size), used)
        self.surfaces[unused] = rng.normal(size=(len(unused), len(factor))) @ root(walker.matrix).T

    def update_coef(self, residuals: Floats, noise: Noise, rng: np.random.Generator) -> None:
        """Draw β, then trade with the surfaces whatever part of it they can mimic."""
        features = self.fields.features
        terms = noise.whitener @ (features * noise.readings.observed[..., None])
        terms = terms.reshape(-1, len(self.coef))
        response = (residuals @ noise.whitener.T).ravel() + terms @ self.coef
        ridge = np.eye(len(self.coef)) / COEF_VARIANCE
        self.coef[:] = draw_gaussian(terms.T @ terms + ridge, response @ terms, rng)

        fixed = np.flatnonzero((features == features[0]).all(axis=(0, 1)))
        shapes = np.broadcast_to(features[0], (self.surfaces.shape[1], len(self.coef)))[:, fixed]
        whitener = inverse_root(root(self.walkers["surface"].matrix))
        terms = whitener @ shapes
        precision = self.size * terms.T @ terms + ridge[np.ix_(fixed, fixed)]
        shift = whitener @ self.surfaces.sum(axis=0) @ terms - self.coef[fixed] / COEF_VARIANCE
        step = draw_gaussian(precision, shift, rng)
        self.coef[fixed] += step
        self.surfaces -= shapes @ step

    def update_selection(self, rng: np.random.Generator, tune: bool) -> None:
        walker, n_sites = self.walkers["choice"], self.latent.shape[2]
        centred = (self.latent - self.means[:, None]).reshape(-1, n_sites)
        walker.update(partial(log_density, centred), rng, tune=tune)

        # The proposal is exact for M = 1, where the prior of μ is N(0, 1).
        pull = Noise(self.fields.readings, walker.matrix).precision.sum(axis=0)
        precision = 1 + len(self.latent) * pull.sum()
        proposal = rng.normal(self.latent.sum(axis=0) @ pull / precision, precision**-0.5)
        log_ratio = (self.concentration - 1) * (log_ndtr(-proposal) - log_ndtr(-self.means))
        accepted = log_ratio > -rng.exponential(size=len(proposal))
        self.means[accepted] = proposal[accepted]
        mass, (shape, rate) = self.design["concentration"]
        if mass is None:
            rate -= log_ndtr(-self.means).sum()
            self.concentration[0] = rng.gamma(shape + len(self.means)) / rate
