from battery.estimators import EstimatorBattery

from bnpreg import grouped

SETTINGS = {"group": -1, "n_warmup": 100, "n_draws": 25, "thin": 2}


class TestHierarchicalDP(EstimatorBattery):
    estimator = grouped.HierarchicalDPRegressor(**SETTINGS)


class TestHierarchicalMixture(EstimatorBattery):
    estimator = grouped.HierarchicalMixtureRegressor(**SETTINGS)


class TestNestedDP(EstimatorBattery):
    estimator = grouped.NestedDPRegressor(**SETTINGS)


class TestNormalizedMeasure(EstimatorBattery):
    estimator = grouped.NormalizedMeasureRegressor(**SETTINGS)


class TestStochasticOrder(EstimatorBattery):
    estimator = grouped.StochasticOrderRegressor(order="means", max_group_components=4, **SETTINGS)
    expected_failures = {
        "check_regressors_train": "its 200 groups of one row each have no order to impose"
    }
