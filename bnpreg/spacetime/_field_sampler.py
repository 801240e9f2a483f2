"""What the two samplers of replicated fields share."""

from dataclasses import dataclass

import numpy as np

from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Floats, Plain
from bnpreg.spacetime._covariance import Covariance
from bnpreg.spacetime._gaussian import draw_gaussian
from bnpreg.spacetime._readings import Noise, Readings
from bnpreg.spacetime._walker import TUNING_SWEEPS, Walker

COEF_VARIANCE = 4.0


@dataclass(frozen=True)
class Fields:
    """The training data, standardised."""

    values: Floats  # (replicates, sites), 0 where missing
    readings: Readings
    features: Floats  # broadcasts to (replicates, sites, terms); the intercept comes first

    @classmethod
    def of(cls, values: Floats, terms: Floats) -> "Fields":
        """From readings that are NaN where missing."""
        terms = np.broadcast_to(terms, (len(terms), values.shape[1], terms.shape[2]))
        return cls(np.nan_to_num(values), Readings(~np.isnan(values)), terms)

    def filled(self) -> Floats:
        """Departures from each site's mean, 0 where missing, from which chains can start."""
        observed = self.readings.observed
        means = self.values.sum(axis=0) / observed.sum(axis=0).clip(1)
        return (self.values - means) * observed


def covariances(design: Plain) -> dict[str, Covariance]:
    return {
        name: Covariance(kernel, design["sites"], surface=name != "noise")
        for name, kernel in design["kernels"].items()
    }


def draw_surface(
    factor: Floats, information: Floats, shift: Floats, rng: np.random.Generator
) -> Floats:
    """θ ~ N(0, factor factorᵀ), given a likelihood exp(shift · θ - θ · information θ / 2)."""
    precision = factor.T @ information @ factor + np.eye(len(factor))
    return factor @ draw_gaussian(precision, shift @ factor, rng)


class FieldSampler(Sampler):
    """A chain on y_r(s) = x_r(s) · β + a surface + noise, whose sweeps are dense algebra."""

    def __init__(self, design: Plain, fields: Fields) -> None:
        self.design, self.fields, self.size = design, fields, design["n_components"]
        self.walkers = {name: Walker(self, name, c) for name, c in covariances(design).items()}
        self.coef = self.variable("coef", np.zeros(fields.features.shape[2]), record=True)
        self.surfaces = self.variable("surfaces", np.zeros((self.size, len(design["sites"]))))

    def run(self, rng: np.random.Generator, start: int, stop: int, n_warmup: int) -> None:
        for index in range(start, stop):
            self.update(rng, tune=index < n_warmup and index in TUNING_SWEEPS)

    def update(self, rng: np.random.Generator, *, tune: bool) -> None:
        raise NotImplementedError

    def update_noise(self, residuals: Floats, rng: np.random.Generator, tune: bool) -> Noise:
        """Draw the noise's kernel from the observed readings alone."""
        readings, walker = self.fields.readings, self.walkers["noise"]
        walker.update(
            lambda matrix: Noise(readings, matrix).log_likelihood(residuals),
            rng,
            tune=tune,
            n_steps=2,
        )
        return Noise(readings, walker.matrix)
