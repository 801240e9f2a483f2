"""Running a fitted autoregression forwards, each path under one posterior draw."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bnpreg._inputs import ExtrapolationWarning
from bnpreg._typing import Components, Floats, Ints
from bnpreg._unwrap import predict_distribution
from bnpreg.distribution import Distribution, concatenate
from bnpreg.distribution._base import _sample
from bnpreg.regression._base.predictive import predictive
from bnpreg.regression._base.regressor import MixtureRegressor
from bnpreg.spacetime._series import with_lags

N_SAMPLED_DRAWS = 100
TILE_ROWS = 32


class MixtureStepper:
    """A fitted mixture regressor, evaluated for each path under that path's draw alone."""

    def __init__(self, estimator: MixtureRegressor) -> None:
        self.estimator, self.response = estimator, estimator._encoding["response"]
        self.shape = next(iter(estimator.draws_.values())).shape[:2]
        self.n_draws = self.shape[0] * self.shape[1]
        self.whole = estimator._predictor(estimator._design, estimator.draws_)
        # One for each position in the chains, which stay together as their designs may differ.
        self.predictors = [
            estimator._predictor(
                estimator._design, {k: v[:, d : d + 1] for k, v in estimator.draws_.items()}
            )
            for d in range(self.shape[1])
        ]

    def step(self, table: Any, draws: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The next value of each path, and what `marginals` needs of it."""
        rows = np.column_stack([draws, self.estimator._encode(table)])
        return predictive(self.response, self._paired, rows, 1, None).rvs(1, rng)[0], rows

    def marginals(self, records: Floats) -> Any:
        """From records of shape (rows, paths, ...), in which each draw's paths are adjacent."""
        return predictive(self.response, self._pooled, records, self.n_draws, self.estimator.n_jobs)

    def _paired(self, rows: Floats) -> Components:
        """Components of shape (rows, 1, K), for encoded rows preceded by their draw."""
        parts = []
        for group, predictor, n_draws, draws in self._groups(rows):
            arrays = predictor(rows[group, 1:])
            shape = np.broadcast_shapes((len(group), n_draws, 1), *(a.shape for a in arrays))
            picked = [np.broadcast_to(a, shape)[np.arange(len(group)), draws] for a in arrays]
            parts.append((group, np.array(picked)))
        stacked = np.zeros((3, len(rows), 1, max(own.shape[2] for _, own in parts)))
        for group, own in parts:
            stacked[:, group, 0, : own.shape[2]] = own
        return stacked[0], stacked[1], stacked[2]

    def _groups(self, rows: Floats) -> Iterator[tuple[Ints, Any, int, Ints]]:
        """Some rows, their predictor, its number of draws, and each row's among those."""
        draws, incomplete = rows[:, 0].astype(np.intp), np.isnan(rows).any(axis=1)
        chains, positions = np.divmod(draws, self.shape[1])
        for position in np.unique(positions[~incomplete]):
            group = np.flatnonzero((positions == position) & ~incomplete)
            yield group, self.predictors[position], self.shape[0], chains[group]
        # A model may spread the values of a missing cell over its draws, so it must see them all.
        gappy = np.flatnonzero(incomplete)
        for start in range(0, len(gappy), TILE_ROWS):
            group = gappy[start : start + TILE_ROWS]
            yield group, self.whole, self.n_draws, draws[group]

    def _pooled(self, rows: Floats) -> Components:
        """Average over the paths of each draw, for rows of shape (n, paths, 1 + p)."""
        weights, means, sds = (
            part.reshape(len(rows), self.n_draws, -1)
            for part in self._paired(rows.reshape(-1, rows.shape[2]))
        )
        return weights * (self.n_draws / rows.shape[1]), means, sds


class SampledStepper:
    """Any other model, such as a stack or a search, which is known only by its samples."""

    n_draws = N_SAMPLED_DRAWS

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def step(self, table: Any, draws: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        distribution, values = predict_distribution(self.estimator, table), np.empty(len(draws))
        for draw in np.unique(draws):
            rows = np.flatnonzero(draws == draw)
            sample = partial(_sample, draws=np.array([(draw + 0.5) / self.n_draws]))
            values[rows] = distribution[rows]._map(sample, rng.random((len(rows), 1)))[:, 0]
        return values, values[:, None]

    def marginals(self, records: Floats) -> Distribution:
        return Distribution.from_samples(records[..., 0])


@dataclass(frozen=True)
class Future:
    """The steps after one or more origins."""

    estimator: Any
    lags: Ints
    history: Floats  # (origins, longest lag), oldest first
    covariates: Any
    rows: Ints  # (origins, horizon): the row of the covariates for each step, or -1

    @cached_property
    def stepper(self) -> MixtureStepper | SampledStepper:
        is_mixture = isinstance(self.estimator, MixtureRegressor)
        return (MixtureStepper if is_mixture else SampledStepper)(self.estimator)

    def marginals(self, n_paths: int, rng: np.random.Generator) -> Distribution:
        """The law of each (origin, step): exact until a lag is unknown, and then from paths."""
        n_origins, horizon = self.rows.shape
        n_exact = min(horizon, self.lags[0])
        lagged = self.history[:, np.arange(n_exact)[:, None] - self.lags].reshape(
            -1, len(self.lags)
        )
        table = with_lags(self.covariates, self.rows[:, :n_exact].ravel(), lagged, self.lags)
        exact = predict_distribution(self.estimator, table)
        if n_exact == horizon:
            return exact
        draws = np.arange(self.stepper.n_draws).repeat(-(-n_paths // self.stepper.n_draws))
        records = np.stack([record for _, record in self._walk(draws, horizon, rng)][n_exact:], 1)
        later = self.stepper.marginals(records.reshape(-1, *records.shape[2:]))
        parts = np.split(np.arange(self.rows.size), [len(exact)])
        order = np.hstack([part.reshape(n_origins, -1) for part in parts])
        return concatenate([exact, later])[order.ravel()]

    def simulate(self, steps: Ints, size: int, rng: np.random.Generator) -> Floats:
        """Paths from the first origin, at these steps."""
        draws = rng.integers(self.stepper.n_draws, size=size)
        paths = np.stack([values[0] for values, _ in self._walk(draws, steps.max() + 1, rng)], 1)
        return paths[:, steps]

    def _walk(
        self, draws: Ints, horizon: int, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Floats]]:
        """Each step's values and records, with leading axes (origins, paths)."""
        shape = len(self.history), len(draws)
        values, lagged = np.empty((*shape, horizon)), np.empty((*shape, len(self.lags)))
        for step in range(horizon):
            known = self.lags > step
            lagged[..., known] = self.history[:, None, step - self.lags[known]]
            lagged[..., ~known] = values[..., step - self.lags[~known]]
            rows = self.rows[:, step].repeat(len(draws))
            table = with_lags(self.covariates, rows, lagged.reshape(len(rows), -1), self.lags)
            with warnings.catch_warnings():  # a stray path is no fault of the input
                warnings.simplefilter("ignore", ExtrapolationWarning)
                drawn, records = self.stepper.step(table, np.tile(draws, shape[0]), rng)
            values[..., step] = drawn.reshape(shape)
            yield values[..., step], records.reshape(*shape, -1)
