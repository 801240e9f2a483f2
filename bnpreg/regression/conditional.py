"""Density regression by a mixture whose weights and means both follow x."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from bnpreg._inputs import Training
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Components, Floats, Plain
from bnpreg.regression import _gated, _joint
from bnpreg.regression._base import MixtureRegressor
from bnpreg.regression._gated_prediction import GatedPredictor
from bnpreg.regression._priors import AUTO, CONCENTRATION_CONSTRAINTS


@dataclass(kw_only=True, repr=False, eq=False)
class ConditionalDensityRegressor(_joint.JointPriors, MixtureRegressor):
    """A mixture of linear regressions whose weights depend on x."""

    n_warmup: int | str = "auto"
    thin: int | str = "auto"
    likelihood: str = "conditional"
    concentration: float | None = None
    concentration_prior: Any = "auto"
    max_components: int | str = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MixtureRegressor._parameter_constraints,
        **CONCENTRATION_CONSTRAINTS,
        **_joint.JOINT_CONSTRAINTS,
        "likelihood": [StrOptions({"conditional", "joint"})],
        "max_components": [Interval(Integral, 4, 1000, closed="both"), AUTO],
    }

    def _takes_vectors(self) -> bool:
        return self.likelihood == "joint"

    def _run_lengths(self, data: Training) -> dict[str, int]:
        return _joint.run_lengths(data) if self.likelihood == "joint" else {}

    def _learn_design(self, data: Training, rng: np.random.Generator) -> Plain:
        if self.likelihood == "joint":
            return _joint.learn_design(self, data)
        _joint.refuse_priors(self)
        return _gated.learn_design(self, data, rng)

    @staticmethod
    def _sampler_builder(design: Plain, data: Training) -> Callable[[int], Sampler]:
        if design.get("likelihood") == "joint":
            return _joint.sampler_builder(design, data)
        return _gated.sampler_builder(design, data)

    @staticmethod
    def _predictor(design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        if design.get("likelihood") == "joint":
            return _joint.predictor(design, draws)
        return GatedPredictor(design, draws)
