from battery.estimators import EstimatorBattery

from bnpreg import grouped


class TestHierarchicalDP(EstimatorBattery):
    estimator = grouped.HierarchicalDPRegressor(group=-1)


class TestHierarchicalMixture(EstimatorBattery):
    estimator = grouped.HierarchicalMixtureRegressor(group=-1)


class TestNestedDP(EstimatorBattery):
    estimator = grouped.NestedDPRegressor(group=-1)


class TestNormalizedMeasure(EstimatorBattery):
    estimator = grouped.NormalizedMeasureRegressor(group=-1)


class TestStochasticOrder(EstimatorBattery):
    estimator = grouped.StochasticOrderRegressor(group=-1, order="means", max_group_components=4)
    expected_failures = {
        "check_regressors_train": "its 200 groups of one row each have no order to impose"
    }
