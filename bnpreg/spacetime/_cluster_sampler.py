"""The spatial Dirichlet process, in which a whole replicate takes one surface."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from bnpreg._samplers.blocked import Rows
from bnpreg._samplers.field_urn import FieldUrn
from bnpreg._samplers.gates.dirichlet_process import DirichletProcessGate
from bnpreg._typing import Arrays, Floats, Ints, Plain
from bnpreg.spacetime._covariance import LOG_PARAMETER_SD, draw_gaussian, root
from bnpreg.spacetime._field_sampler import COEF_VARIANCE, Fields, FieldSampler, draw_surface
from bnpreg.spacetime._readings import Noise

N_SPLITS = 4
N_STARTING_CLUSTERS = 8


@dataclass(frozen=True)
class Axes:
    """Coordinates in which the noise's covariance is I and the surfaces' is diagonal."""

    spectrum: Floats
    rotation: Floats
    noise: Noise

    @classmethod
    def of(cls, noise: Noise, covariance: Floats) -> "Axes":
        whitened = noise.whitener @ covariance @ noise.whitener.T
        spectrum, rotation = eigh(whitened, driver="evd", check_finite=False)
        return cls(spectrum.clip(0), rotation, noise)

    def forward(self, fields: Floats) -> Floats:
        flat = fields.reshape(-1, fields.shape[-1])
        return np.linalg.multi_dot([flat, self.noise.whitener.T, self.rotation]).reshape(
            fields.shape
        )

    def back(self, coordinates: Floats) -> Floats:
        return coordinates @ self.rotation.T @ self.noise.root.T


class ClusterSampler(FieldSampler):
    """y_r | k ~ N(X_r β + θ_k, s_k² Σ),   θ_k ~ N(g, s_k² A),   g ~ N(0, c A).

    Σ and A are the "noise" and "surface" kernels, s_k² is inverse gamma or 1, and c is
    log-normal or 0. Once missing readings are drawn, `Axes` makes every site independent, so
    θ and g are integrated out of A, c and β, and θ and s out of the labels.
    """

    def __init__(self, design: Plain, fields: Fields) -> None:
        super().__init__(design, fields)
        zeros = np.zeros(len(fields.values))
        self.rows = Rows(self.size, zeros, zeros, zeros)
        self.gate = DirichletProcessGate(self.size, *design["concentration"])
        self.variables.update(self.gate.variables, labels=self.rows.variables["labels"])
        self.recorded.append("concentration")
        self.weights = self.variables["weights"]
        self.variance = self.variable("variance", np.ones(self.size))
        self.common = self.variable("common_surface", np.zeros(fields.values.shape[1]))
        self.ratio = self.variable("common_ratio", float(design["common_surface"]), record=True)

    def initialize(self, rng: np.random.Generator) -> None:
        """Too many clusters, round replicates far apart, since merging is the easier move."""
        fields, observed = self.fields.filled(), self.fields.readings.observed
        n_clusters = max(1, min(N_STARTING_CLUSTERS, self.size, len(fields) // 4))
        nearest, labels = np.full(len(fields), 1e300), self.labels()
        for k in range(n_clusters):
            seed = np.argmax(rng.gumbel(size=len(fields)) + np.log(nearest + 1e-300))
            distances = np.sum(np.square(fields - fields[seed]) * observed, axis=1)
            labels[distances < nearest] = k
            nearest = np.minimum(nearest, distances)
        self.gate.step(self.rows, rng)
        # With no prior to shrink them, means of few readings would leave no noise to learn from.
        members = labels == np.arange(self.size)[:, None]
        site_means = self.fields.values.sum(axis=0) / (observed.sum(axis=0) + 1)
        self.surfaces[:] = site_means + members @ fields / (members @ (1.0 * observed) + 1)

    def draw(self, rng: np.random.Generator) -> Arrays:
        used = slice(np.flatnonzero(self.weights)[-1] + 1)
        draw = {
            name: self.variables[name][used].copy() for name in ("weights", "variance", "surfaces")
        }
        return super().draw(rng) | draw | {"labels": self.labels().astype(np.int16)}

    def update(self, rng: np.random.Generator, *, tune: bool) -> None:
        labels, readings = self.labels(), self.fields.readings
        trend = self.fields.features @ self.coef
        fields = self.fields.values - trend
        noise = self.update_noise(fields - self.surfaces[labels], self.variance[labels], rng, tune)
        if not readings.complete:
            # Drawn readings would tie a replicate to the surface that they were drawn from.
            self.relabel(fields, noise, rng)
            if readings.sparse:
                self.redraw_from_readings(fields, noise, rng)
            own, sds = self.surfaces[labels], np.sqrt(self.variance[labels, None])
            fields = own + noise.complete(fields - own, sds, rng)

        axes = self.update_base(fields, noise, rng, tune)
        z = self.update_common(fields + trend, axes, rng)
        concentration, prior = self.variables["concentration"].item(), self.design["variance_prior"]
        FieldUrn(z, labels, self.size, axes.spectrum, concentration, prior).run(rng, N_SPLITS)
        self.gate.step(self.rows, rng)
        self.update_atoms(z, axes, rng)

    def relabel(self, fields: Floats, noise: Noise, rng: np.random.Generator) -> None:
        active = np.flatnonzero(self.weights)
        variances, n_readings = self.variance[active], noise.readings.observed.sum(axis=1)
        cost = noise.distances(fields, self.surfaces[active]) / variances
        cost += n_readings[:, None] * np.log(variances)
        scores = np.log(self.weights[active]) - cost / 2 + rng.gumbel(size=cost.shape)
        self.labels()[:] = active[scores.argmax(axis=1)]

    def redraw_from_readings(self, fields: Floats, noise: Noise, rng: np.random.Generator) -> None:
        labels, factor = self.labels(), root(self.walkers["surface"].matrix)
        solved = noise.solve(np.arange(len(fields)), (fields - self.common)[:, None])[0][:, 0]
        for k in np.unique(labels):
            members, sd = np.flatnonzero(labels == k), np.sqrt(self.variance[k])
            shift = solved[members].sum(axis=0) / sd
            departure = draw_surface(factor, noise.information(members), shift, rng)
            self.surfaces[k] = self.common + sd * departure

    def _clusters(self) -> tuple[Ints, Floats, Floats]:
        """The occupied clusters, their sizes as a column, and the matrix that takes their means."""
        occupied, counts = np.unique(self.labels(), return_counts=True)
        sizes = counts[:, None].astype(float)
        return occupied.astype(np.intp), sizes, (self.labels() == occupied[:, None]) / sizes

    def update_base(
        self, fields: Floats, noise: Noise, rng: np.random.Generator, tune: bool
    ) -> Axes:
        """Draw A and c given the clusters' means."""
        occupied, sizes, averaging = self._clusters()
        means, variances = averaging @ fields, self.variance[occupied, None]
        tried: list[tuple[Floats, Axes]] = []

        def axes_of(matrix: Floats) -> Axes:
            for known, axes in tried:
                if known is matrix:
                    return axes
            tried[:] = [*tried[-1:], (matrix, Axes.of(noise, matrix))]
            return tried[-1][1]

        def log_likelihood(axes: Axes, ratios: Floats) -> Floats:
            z = axes.forward(means)
            precisions = 1 / (variances * (axes.spectrum + 1 / sizes))
            prior = ratios[:, None] * axes.spectrum
            gain = 1 + prior * precisions.sum(axis=0)
            common = np.square(np.sum(precisions * z, axis=0)) * prior / gain - np.log(gain)
            return (np.sum(np.log(precisions) - precisions * z * z) + common.sum(axis=1)) / 2

        walker = self.walkers["surface"]
        walker.update(lambda matrix: log_likelihood(axes_of(matrix), self.ratio)[0], rng, tune=tune)
        axes = axes_of(walker.matrix)
        if self.design["common_surface"]:
            logs = np.log(self.ratio) + np.array([0, rng.normal() * np.exp(rng.uniform(-2, 1))])
            old, new = log_likelihood(axes, np.exp(logs)) - 0.5 * (logs / LOG_PARAMETER_SD) ** 2
            if new > old - rng.exponential():
                self.ratio[0] = np.exp(logs[1])
        return axes

    def update_common(self, fields: Floats, axes: Axes, rng: np.random.Generator) -> Floats:
        """Draw β and then g; return what they leave of the fields, on the axes."""
        occupied, sizes, averaging = self._clusters()
        variances = self.variance[occupied, None]
        terms = axes.forward(np.moveaxis(self.fields.features, 2, 0))
        terms = np.broadcast_to(terms, (len(terms), *fields.shape))
        columns = np.concatenate(
            [terms, axes.forward(fields)[None]]
        )  # (terms + 1, replicate, site)
        means = averaging @ columns
        precisions = 1 / (variances * (axes.spectrum + 1 / sizes))
        pulls = np.sum(precisions * means, axis=1)
        prior = self.ratio * axes.spectrum
        spread = prior / (1 + prior * precisions.sum(axis=0))

        within = columns - means[:, occupied.searchsorted(self.labels())]
        gram = _gram(within, 1 / self.variance[self.labels(), None])
        gram += _gram(means, precisions) - _gram(pulls, spread)
        ridge = np.eye(len(terms)) / COEF_VARIANCE + 1e-12 * np.diag(gram.diagonal()[:-1])
        self.coef[:] = draw_gaussian(gram[:-1, :-1] + ridge, gram[-1, :-1], rng)
        contrast = np.append(-self.coef, 1)
        common = spread * (contrast @ pulls) + np.sqrt(spread) * rng.normal(size=len(spread))
        self.common[:] = axes.back(common)
        return np.tensordot(contrast, columns, 1) - common

    def update_atoms(self, z: Floats, axes: Axes, rng: np.random.Generator) -> None:
        active = np.flatnonzero(self.weights)
        members = (self.labels() == active[:, None]).astype(float)
        sizes, sums = members.sum(axis=1), members @ z
        spread = axes.spectrum / (1 + sizes[:, None] * axes.spectrum)
        if self.design["variance_prior"] is not None:
            shape, rate = self.design["variance_prior"]
            squares = members @ np.sum(z * z, axis=1) - np.sum(sums * sums * spread, axis=1)
            gammas = rng.gamma(shape + sizes * z.shape[1] / 2)
            self.variance[active] = (rate + squares.clip(0) / 2) / gammas
        errors = np.sqrt(spread * self.variance[active, None]) * rng.normal(size=sums.shape)
        self.surfaces[active] = self.common + axes.back(spread * sums + errors)


def _gram(columns: Floats, weights: Floats) -> Floats:
    """Weighted inner products of the entries along the first axis."""
    scaled = (columns * np.sqrt(weights)).reshape(len(columns), -1)
    return scaled @ scaled.T
