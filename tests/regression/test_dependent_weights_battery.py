"""The estimator battery, for every regressor whose weights depend on x."""

import pytest
from battery.estimators import EstimatorBattery

from bnpreg import EnrichedDPRegressor, StickBreakingRegressor, WeightedMixtureRegressor

# Chains of a few sweeps have not left the end of the sticks.
pytestmark = pytest.mark.filterwarnings("ignore:.*pass every stick")
RUN = {"n_chains": 2, "n_warmup": 100, "n_draws": 50}


class TestProbit(EstimatorBattery):
    estimator = StickBreakingRegressor(**RUN)


@pytest.mark.slow
class TestLogit(EstimatorBattery):
    estimator = StickBreakingRegressor(
        weights="logit", predictor="spline", variable_selection=False, atoms="gp", **RUN
    )


@pytest.mark.slow
class TestKernel(EstimatorBattery):
    estimator = StickBreakingRegressor(weights="kernel", **RUN)


@pytest.mark.slow
class TestLocal(EstimatorBattery):
    estimator = StickBreakingRegressor(weights="local", **RUN)


@pytest.mark.slow
class TestOrder(EstimatorBattery):
    estimator = StickBreakingRegressor(weights="order", **RUN)


@pytest.mark.slow
class TestGeometric(EstimatorBattery):
    estimator = StickBreakingRegressor(weights="geometric", **RUN)


@pytest.mark.slow
class TestCopula(EstimatorBattery):
    estimator = StickBreakingRegressor(weights="copula", **RUN)


@pytest.mark.slow
class TestWeighted(EstimatorBattery):
    estimator = WeightedMixtureRegressor(**RUN)


@pytest.mark.slow
class TestEnriched(EstimatorBattery):
    estimator = EnrichedDPRegressor(**RUN)
