"""The spatial Dirichlet process, in which a whole replicate takes one surface."""

import math
from collections import deque

import numpy as np

from bnpreg._samplers.blocked import Rows
from bnpreg._samplers.field_urn import FieldUrn
from bnpreg._samplers.gates.dirichlet_process import DirichletProcessGate
from bnpreg._typing import Arrays, Floats, Plain
from bnpreg.spacetime._cluster_means import Axes, ClusterMeans
from bnpreg.spacetime._covariance import LOG_PARAMETER_SD
from bnpreg.spacetime._field_sampler import COEF_VARIANCE, Fields, FieldSampler, draw_surface
from bnpreg.spacetime._gaussian import draw_gaussian, root
from bnpreg.spacetime._readings import Noise

N_SPLITS = 4
N_STARTING_CLUSTERS = 8
FEW_CLUSTERS = 8  # whose Cholesky factors cost less than one set of axes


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
        residuals = (fields - self.surfaces[labels]) / np.sqrt(self.variance[labels, None])
        noise = self.update_noise(residuals, rng, tune)
        if not readings.complete:
            # Drawn readings would tie a replicate to the surface that they were drawn from.
            self.relabel(fields, noise, rng)
            if readings.sparse:
                self.redraw_from_readings(fields, noise, rng)
            own, sds = self.surfaces[labels], np.sqrt(self.variance[labels, None])
            fields = own + noise.complete(fields - own, sds, rng)

        clusters = ClusterMeans(fields, labels, self.variance)
        axes = self.update_base(clusters, noise.covariance, rng, tune)
        z = self.update_common(fields + trend, clusters, axes, rng)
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

    def update_base(
        self, clusters: ClusterMeans, noise: Floats, rng: np.random.Generator, tune: bool
    ) -> Axes:
        """Draw A and c given the clusters' means."""
        walker, ratio = self.walkers["surface"], self.ratio[0]
        recent: deque[Axes] = deque(maxlen=2)  # the current matrix's and a proposal's

        def axes_of(matrix: Floats) -> Axes:
            for axes in recent:
                if axes.surface is matrix:
                    return axes
            recent.append(Axes(noise, matrix))
            return recent[-1]

        if len(clusters.slots) <= FEW_CLUSTERS:
            walker.update(clusters.surface_likelihood(noise, ratio), rng, tune=tune)
        else:
            walker.update(lambda A: clusters.log_likelihood(axes_of(A), ratio), rng, tune=tune)
        axes = axes_of(walker.matrix)
        if self.design["common_surface"]:
            proposal = ratio * math.exp(rng.normal() * math.exp(rng.uniform(-2, 1)))
            old, new = (
                clusters.log_likelihood(axes, c) - (math.log(c) / LOG_PARAMETER_SD) ** 2 / 2
                for c in (ratio, proposal)
            )
            if new > old - rng.exponential():
                self.ratio[0] = proposal
        return axes

    def update_common(
        self, fields: Floats, clusters: ClusterMeans, axes: Axes, rng: np.random.Generator
    ) -> Floats:
        """Draw β and then g; return what they leave of the fields, on the axes."""
        columns = np.empty((len(self.coef) + 1, *fields.shape))  # the terms, then the readings
        columns[:-1] = axes.forward(self.fields.features.transpose(2, 0, 1))
        columns[-1] = axes.forward(fields)
        means, precisions = clusters.averaging @ columns, clusters.precisions(axes)
        pulls = (precisions * means).sum(axis=1)
        prior = self.ratio * axes.spectrum
        spread = prior / (1 + prior * precisions.sum(axis=0))

        within = columns - means[:, clusters.slots.searchsorted(self.labels())]
        gram = _gram(within, 1 / self.variance[self.labels(), None])
        gram += _gram(means, precisions) - _gram(pulls, spread)
        precision = gram[:-1, :-1]
        precision.flat[:: len(gram)] = precision.diagonal() * (1 + 1e-12) + 1 / COEF_VARIANCE
        self.coef[:] = draw_gaussian(precision, gram[-1, :-1], rng)
        contrast = np.concatenate([-self.coef, [1]])
        common = spread * (contrast @ pulls) + np.sqrt(spread) * rng.normal(size=len(spread))
        self.common[:] = axes.back(common)
        return (contrast @ columns.reshape(len(columns), -1)).reshape(fields.shape) - common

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
