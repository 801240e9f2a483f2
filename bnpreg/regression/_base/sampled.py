"""What estimators that run chains share: run lengths, and a fit that is all or nothing."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from bnpreg._chains import one_blas_thread
from bnpreg._saving import VersionedEstimator
from bnpreg._typing import Plain
from bnpreg.regression._base.priors import AUTO, is_auto

RUN_LENGTHS = {"n_chains": 4, "n_warmup": 200, "n_draws": 50, "thin": 2}


def _count(minimum: int) -> list[Any]:
    return [Interval(Integral, minimum, None, closed="left"), AUTO]


@dataclass(kw_only=True, repr=False, eq=False)
class SampledEstimator(VersionedEstimator, metaclass=ABCMeta):
    """An estimator that is fitted by Markov chains."""

    n_chains: int | str = "auto"
    n_warmup: int | str = "auto"
    n_draws: int | str = "auto"
    thin: int | str = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool | int = False

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_chains": _count(1),
        "n_warmup": _count(0),
        "n_draws": _count(1),
        "thin": _count(1),
        "n_jobs": [Integral, None],
        "random_state": ["random_state", np.random.Generator],
        "verbose": ["verbose"],
    }

    @abstractmethod
    def _monte_carlo_error(self) -> float:
        """How far the fitted chains disagree, as a fraction of the spread of what they estimate."""

    def _lengths(self, automatic: dict[str, int]) -> dict[str, int]:
        """The run's lengths as given, or else as in `automatic`, or else the usual ones."""
        given = {name: getattr(self, name) for name in RUN_LENGTHS}
        return RUN_LENGTHS | automatic | {k: int(v) for k, v in given.items() if not is_auto(v)}

    def _adopt(self, fit: Callable[..., Plain], *data: Any) -> None:
        """Take the attributes that `fit` returns; if it fails, the last fit stays usable."""
        self._validate_params()
        with one_blas_thread():
            kept = {k: v for k, v in vars(self).items() if k[0] == "_" or not k.endswith("_")}
            new = object.__new__(type(self))
            new.__dict__ = kept | fit(*data)
            new.monte_carlo_error_ = new._monte_carlo_error()
        self.__dict__ = new.__dict__
