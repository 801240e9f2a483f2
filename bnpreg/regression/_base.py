"""The base class that owns `fit` and the `predict_*` methods of every mixture regressor."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from bnpreg._inputs import Training
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Components, Floats, Plain


@dataclass(kw_only=True, repr=False, eq=False)
class MixtureRegressor(RegressorMixin, BaseEstimator, metaclass=ABCMeta):
    """A regressor whose posterior draws are normal mixtures.

    A model is a dataclass that adds its priors as fields and implements three hooks. Only
    `_learn_design` may read the parameters: the others see what was fitted, so later calls to
    `set_params` cannot change a fitted model.
    """

    n_chains: int = 4
    n_warmup: int = 200
    n_draws: int = 50
    thin: int = 2
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool | int = False
    warm_start: bool = False
    categorical_features: Any = "from_dtype"
    y_bounds: tuple[float | None, float | None] = (None, None)
    y_transform: str | None = "auto"
    resolution: str | float | None = "auto"
    standardize: bool = True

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

    def _summarize(self, design: Plain, draws: Arrays) -> Plain:
        """Public fitted attributes particular to the model, by name."""
        return {}
