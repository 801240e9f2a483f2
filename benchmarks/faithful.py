"""Compare posterior mean densities for Old Faithful with DPpackage's, under the same priors.

python benchmarks/faithful.py PATH_TO_SHARED
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from bnpreg import ConditionalDensityRegressor, LDDPRegressor

CENTER, UNIT = 70, 14  # minutes
TOLERANCE = 0.002
COMMON = {
    "standardize": False,
    "y_transform": None,
    "resolution": None,
    "concentration_prior": (2, 2),
    "n_warmup": 1000,
    "n_draws": 2500,
    "thin": 10,
    "random_state": 0,
}
MODELS = {
    "faithful_lddp": LDDPRegressor(
        coef_mean=0,
        coef_mean_variance=10,
        coef_scale=1,
        coef_df=4,
        variance_shape=3,
        variance_rate_prior=(3, 2),
        **COMMON,
    ),
    "faithful_joint_dp": ConditionalDensityRegressor(
        likelihood="joint",
        location=0,
        location_covariance=None,
        shrinkage=0.25,
        covariance_df=4,
        covariance_scale=0.25,
        covariance_scale_df=None,
        nugget=0,
        **COMMON,
    ),
}


def main(shared: Path) -> None:
    waits = (pd.read_csv(shared / "data" / "faithful.csv") - CENTER) / UNIT
    worst = 0.0
    for name, model in MODELS.items():
        model.fit(waits[["waiting_lag"]], waits["waiting"])
        reference = pd.read_csv(shared / "reference" / f"{name}.csv")
        errors = []
        for lag, curve in reference.groupby("waiting_lag"):
            row = pd.DataFrame({"waiting_lag": [(lag - CENTER) / UNIT]})
            [density] = model.predict_density(row, (curve["waiting"] - CENTER) / UNIT) / UNIT
            errors.append(np.abs(density - curve["density"]).max())
        worst = max(worst, *errors)
        print(
            f"{name}: largest difference {max(errors):.4f} per minute; the peak is "
            f"{reference['density'].max():.3f}, and DPpackage's own seeds differ by "
            f"{reference['seed_difference'].abs().max():.4f}"
        )
    sys.exit(int(worst > TOLERANCE))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
