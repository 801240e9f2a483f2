from battery.estimators import EstimatorBattery

from bnpreg import ConditionalDensityRegressor


class TestConditional(EstimatorBattery):
    estimator = ConditionalDensityRegressor()
