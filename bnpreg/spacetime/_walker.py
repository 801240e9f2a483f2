"""Metropolis steps on the parameters of a kernel."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from bnpreg._samplers.sampler import Stateful
from bnpreg._typing import Floats
from bnpreg.spacetime._covariance import LOG_PARAMETER_SD, Covariance

TUNING_SWEEPS = (0, 8, 32)
NUDGE, DIFFERENCE = 1e-5, 0.05  # the steps that measure slope and curvature


class Walker:
    """Owns the state variables "<name>_kernel" and "<name>_step".

    Thousands of readings make the posterior far narrower than the prior. So at a few sweeps of
    warm-up the walker jumps to the conditional mode, and shapes its steps to the curvature there.
    """

    def __init__(self, owner: Stateful, name: str, covariance: Covariance) -> None:
        self.covariance, size = covariance, len(covariance.centre)
        start = covariance.centre.clip(*covariance.bounds.T)
        self.theta = owner.variable(f"{name}_kernel", start, record=True)
        self.step = owner.variable(f"{name}_step", 0.5 * np.eye(size))

    @property
    def matrix(self) -> Floats:
        return self.covariance.matrix(self.theta)

    def update(
        self,
        log_likelihood: Callable[[Floats], float],
        rng: np.random.Generator,
        *,
        tune: bool,
        n_steps: int = 1,
    ) -> None:
        """`log_likelihood` takes the covariance matrix."""
        if not (size := len(self.theta)):
            return

        def target(theta: Floats) -> float:
            try:
                value = log_likelihood(self.covariance.matrix(theta))
            except np.linalg.LinAlgError:
                return -1e100
            return value + self.covariance.log_prior(theta)

        if tune:
            self._tune(target)
        current = target(self.theta)
        for _ in range(n_steps):
            length = 2.4 / math.sqrt(size) * math.exp(rng.uniform(-1.2, 0.3))
            proposal = self.theta + length * self.step @ rng.normal(size=size)
            threshold = current - rng.exponential()
            if self.covariance.allows(proposal) and (value := target(proposal)) > threshold:
                self.theta[:], current = proposal, value

    def _tune(self, target: Callable[[Floats], float]) -> None:
        def loss_and_slope(theta: Floats) -> tuple[float, Floats]:
            loss, nudged = -target(theta), theta + NUDGE * np.eye(len(theta))
            return loss, np.array([-target(point) - loss for point in nudged]) / NUDGE

        found = minimize(
            loss_and_slope,
            self.theta,
            jac=True,
            method="L-BFGS-B",
            bounds=np.clip(self.theta[:, None] + [-4, 4], *self.covariance.bounds.T[..., None]),
            options={"maxiter": 10, "ftol": 1e-5},
        )
        self.theta[:] = found.x
        steps = DIFFERENCE * np.eye(len(self.theta))
        ahead, behind = (np.array([target(found.x + s * step) for step in steps]) for s in (1, -1))
        peak = target(found.x)
        curvature = np.diag(2 * peak - ahead - behind)
        for i, j in zip(*np.tril_indices(len(steps), -1), strict=True):
            curvature[i, j] = ahead[i] + ahead[j] - peak - target(found.x + steps[i] + steps[j])
        spectrum, axes = np.linalg.eigh(curvature / DIFFERENCE**2)
        self.step[:] = axes / np.sqrt(np.abs(spectrum).clip(LOG_PARAMETER_SD**-2, 1e8))
