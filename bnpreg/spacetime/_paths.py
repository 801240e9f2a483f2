"""Running a fitted autoregression forwards, each path under one posterior draw."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bnpreg._inputs import ExtrapolationWarning
from bnpreg._typing import Components, Floats, Ints
from bnpreg.distribution import Distribution
from bnpreg.regression._base import MixtureRegressor
from bnpreg.regression._predictive import predictive
from bnpreg.spacetime._series import with_lags


class Stepper:
    """A fitted regressor's mixture for rows that each belong to one posterior draw."""

    def __init__(self, estimator: MixtureRegressor) -> None:
        self.design, self.draws = estimator._design, estimator.draws_
        self.response, self.predictor = estimator._encoding["response"], estimator._predictor
        self.shape = next(iter(self.draws.values())).shape[:2]
        self.n_draws = self.shape[0] * self.shape[1]

    @cached_property
    def predictors(self) -> list[Any]:
        """One for each position in the chains, which stay together as designs may differ."""
        return [
            self.predictor(self.design, {k: v[:, d : d + 1] for k, v in self.draws.items()})
            for d in range(self.shape[1])
        ]

    def paired(self, rows: Floats) -> Components:
        """Components of shape (rows, 1, K), for encoded rows preceded by their draw."""
        chains, positions = np.divmod(rows[:, 0].astype(np.intp), self.shape[1])
        order = np.argsort(positions, kind="stable")
        draws, starts = np.unique(positions[order], return_index=True)
        groups = np.split(order, starts[1:])
        parts = [self.predictors[d](rows[g, 1:]) for d, g in zip(draws, groups, strict=True)]
        widths = [max(array.shape[-1] for array in part) for part in parts]
        stacked = np.zeros((3, len(rows), 1, max(widths)))
        for group, part, width in zip(groups, parts, widths, strict=True):
            for target, array in zip(stacked, part, strict=True):
                full = np.broadcast_to(array, (len(group), self.shape[0], width))
                target[group, 0, :width] = full[np.arange(len(group)), chains[group]]
        return stacked[0], stacked[1], stacked[2]

    def pooled(self, rows: Floats) -> Components:
        """Average over the paths of each draw, for rows of shape (n, paths, 1 + p)."""
        weights, means, sds = (
            part.reshape(len(rows), self.n_draws, -1)
            for part in self.paired(rows.reshape(-1, rows.shape[2]))
        )
        return weights * (self.n_draws / rows.shape[1]), means, sds

    def sample(self, rows: Floats, rng: np.random.Generator) -> Floats:
        return predictive(self.response, self.paired, rows, 1, None).rvs(1, rng)[0]


@dataclass(frozen=True)
class Future:
    """The steps after one or more origins."""

    estimator: MixtureRegressor
    lags: Ints
    history: Floats  # (origins, longest lag), oldest first
    covariates: Any
    rows: Ints  # (origins, horizon): the row of the covariates for each step, or -1

    @cached_property
    def stepper(self) -> Stepper:
        return Stepper(self.estimator)

    def marginals(self, n_paths: int, rng: np.random.Generator) -> Distribution:
        """The law of each (origin, step): a mixture over simulated values of its unknown lags."""
        n_origins, horizon = self.rows.shape
        if horizon <= self.lags[0]:
            lagged = self.history[:, np.arange(horizon)[:, None] - self.lags]
            encoded = self._encode(self.rows.ravel(), lagged.reshape(-1, len(self.lags)))
            return self.estimator._distribution(encoded, self.estimator.draws_)
        stepper = self.stepper
        draws = np.arange(stepper.n_draws).repeat(-(-n_paths // stepper.n_draws))
        seen: list[Floats] = []
        self._walk(draws, horizon, rng, seen)
        rows = np.stack(seen, axis=1).reshape(n_origins * horizon, len(draws), -1)
        return predictive(
            stepper.response, stepper.pooled, rows, stepper.n_draws, self.estimator.n_jobs
        )

    def simulate(self, steps: Ints, size: int, rng: np.random.Generator) -> Floats:
        """Paths from the first origin, at these steps."""
        draws = rng.integers(self.stepper.n_draws, size=size)
        return self._walk(draws, steps.max() + 1, rng)[0][:, steps]

    def _walk(
        self, draws: Ints, horizon: int, rng: np.random.Generator, seen: list[Floats] | None = None
    ) -> Floats:
        """Values of shape (origins, paths, horizon); `seen` collects each step's encoded rows."""
        n_origins = len(self.history)
        values = np.empty((n_origins, len(draws), horizon))
        for step in range(horizon):
            lagged = np.empty((n_origins, len(draws), len(self.lags)))
            known = self.lags > step
            lagged[..., known] = self.history[:, None, step - self.lags[known]]
            lagged[..., ~known] = values[..., step - self.lags[~known]]
            rows = self.rows[:, step].repeat(len(draws))
            with warnings.catch_warnings():
                if step:  # a stray path is no fault of the input
                    warnings.simplefilter("ignore", ExtrapolationWarning)
                encoded = self._encode(rows, lagged.reshape(len(rows), -1))
            encoded = np.column_stack([np.tile(draws, n_origins), encoded])
            values[..., step] = self.stepper.sample(encoded, rng).reshape(n_origins, -1)
            if seen is not None:
                seen.append(encoded.reshape(n_origins, len(draws), -1))
        return values

    def _encode(self, rows: Ints, lagged: Floats) -> Floats:
        table = with_lags(self.covariates, rows.clip(0), lagged, self.lags)
        encoded = self.estimator._encode(table)
        encoded[rows < 0, : -len(self.lags)] = np.nan
        return encoded
