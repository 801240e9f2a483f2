"""Density regression by a mixture whose weights and means both follow x."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from bnpreg._inputs import Training
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Components, Floats, Plain
from bnpreg.regression import _gated
from bnpreg.regression._base import MixtureRegressor
from bnpreg.regression._gated_prediction import GatedPredictor
from bnpreg.regression._priors import AUTO, CONCENTRATION_CONSTRAINTS


@dataclass(kw_only=True, repr=False, eq=False)
class ConditionalDensityRegressor(MixtureRegressor):
    """A mixture of linear regressions whose weights depend on x."""

    concentration: float | None = None
    concentration_prior: Any = "auto"
    max_components: int | str = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MixtureRegressor._parameter_constraints,
        **CONCENTRATION_CONSTRAINTS,
        "max_components": [Interval(Integral, 4, 1000, closed="both"), AUTO],
    }

    def _learn_design(self, data: Training, rng: np.random.Generator) -> Plain:
        return _gated.learn_design(self, data, rng)

    @staticmethod
    def _sampler_builder(design: Plain, data: Training) -> Callable[[int], Sampler]:
        return _gated.sampler_builder(design, data)

    @staticmethod
    def _predictor(design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        return GatedPredictor(design, draws)
