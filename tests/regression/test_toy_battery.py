from battery.estimators import EstimatorBattery
from battery.toy import ToyRegressor


class TestToy(EstimatorBattery):
    estimator = ToyRegressor(n_warmup=30, n_draws=30)
