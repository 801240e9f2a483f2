"""The stick-breaking family against LDDP, BART and the R package LSBP.

python benchmarks/sticks.py PATH_TO_SHARED [workload] [dde] [efficiency] [protocol] [figure]

Times are CPU seconds on one core. LSBP's recorded speed is rescaled by the workload's yardstick.
"""

import sys
from functools import partial
from pathlib import Path
from time import process_time

import accuracy
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.interpolate import CubicSpline
from scipy.linalg import solve_toeplitz
from threadpoolctl import threadpool_limits

import bnpreg
from bnpreg import StickBreakingRegressor

WEIGHTS = "probit", "logit", "kernel", "local", "order", "geometric", "copula"
MODELS = {weights: partial(StickBreakingRegressor, weights=weights) for weights in WEIGHTS} | {
    "weighted": bnpreg.WeightedMixtureRegressor,
    "enriched": bnpreg.EnrichedDPRegressor,
    "lddp": bnpreg.LDDPRegressor,
    "lddp-gp": partial(bnpreg.LDDPRegressor, atoms="gp"),
}
SETS = "mcycle", "geyser", "dde", "yacht", "airquality"
FIGURE = Path(__file__).parents[1] / "doc/images/dde_risk.png"
# Rigon and Durante's logit model, as LSBP fits it.
LSBP = {
    "weights": "logit",
    "predictor": "linear",
    "variable_selection": False,
    "stick_scale": 1.0,
    "max_components": 20,
    "coef_mean": 0,
    "coef_mean_variance": None,
    "coef_scale": 1,
    "coef_df": None,
    "variance_shape": 1,
    "variance_rate": 1,
    "y_transform": None,
    "resolution": None,
    "random_state": 0,
}


def timed_fit(model, X, y):
    start = process_time()
    model.fit(X, y)
    return process_time() - start


def spectral_ess(draws):
    """The estimate of R's coda, behind LSBP's figures: from the best autoregression by AIC."""
    n, centred = len(draws), draws - draws.mean()
    covariances = np.correlate(centred, centred, "full")[n - 1 :] / n
    fits = [(covariances[0], np.zeros(0))]
    for order in range(1, int(10 * np.log10(n)) + 1):
        coef = solve_toeplitz(covariances[:order], covariances[1 : order + 1])
        fits.append((covariances[0] - coef @ covariances[1 : order + 1], coef))
    noise, coef = min(fits, key=lambda fit: n * np.log(fit[0]) + 2 * len(fit[1]))
    return (n - len(coef) - 1) * draws.var(ddof=1) * (1 - coef.sum()) ** 2 / noise


def compare_defaults(shared, workload):
    (X, y), (X_new, y_new) = workload.make(2000, 5), workload.make(5000, 5, seed=1)
    truth = [workload.true_density([x], [value]) for x, value in zip(X_new, y_new, strict=True)]
    print(f"{'truth':10} log score {np.log(truth).mean():.3f}")
    for name, make in ({"bart": bnpreg.baselines.BARTRegressor} | MODELS).items():
        model = make(random_state=0)
        seconds = timed_fit(model, X, y)
        score = model.predict_distribution(X_new).logpdf(y_new).mean()
        print(f"{name:10} log score {score:.3f}, fit {seconds:.1f} s", flush=True)


def compare_risk_curve(shared, workload):
    data = pd.read_csv(shared / "data/dde.csv")
    reference = pd.read_csv(shared / "reference/dde_lsbp.csv")
    knots, basis = reference[reference["knot"] == 1], ["b1", "b2", "b3", "b4", "b5"]
    splines = CubicSpline(knots["DDE"], knots[basis], bc_type="natural")
    mean, sd = data.mean(), data.std()

    def table(dde):
        return pd.DataFrame(splines(dde), columns=basis).assign(DDE=(dde - mean.DDE) / sd.DDE)

    model = StickBreakingRegressor(
        weight_features=basis,
        atom_features=["DDE"],
        standardize=False,
        n_draws=1000,
        thin=6,
        **LSBP,
    )
    model.fit(table(data["DDE"]), (data["GAD"] - mean.GAD) / sd.GAD)
    risks = model.predict_distribution(table(reference["DDE"])).draws.cdf((259 - mean.GAD) / sd.GAD)
    error = np.abs(risks.mean(axis=0) - reference["probability"]).max()
    bands = np.quantile(risks, [0.025, 0.975], axis=0).T - reference[["lower", "upper"]].to_numpy()
    print(f"DDE risk: largest difference {error:.4f}; of the bands, {np.abs(bands).max():.4f}")


def compare_efficiency(shared, workload):
    """The median effective sample size of six densities, per second of a fit with its warm-up."""
    peers = pd.read_csv(shared / "reference/peer_speed.csv").query("package == 'LSBP'")
    yardstick = workload.yardstick()
    for peer in peers.itertuples():
        rows = np.full((6, peer.p), 0.5)
        rows[:, 0] = x1 = np.repeat([0.25, 0.5, 0.75], 2)
        shift = 0.25 * (peer.p > 1)
        means = np.where(np.arange(6) % 2, x1**4 - shift, x1 + shift)
        model = StickBreakingRegressor(n_chains=1, n_warmup=300, n_draws=3000, thin=1, **LSBP)
        rates = []
        for seed in range(3):
            seconds = timed_fit(model.set_params(random_state=seed), *workload.make(peer.n, peer.p))
            densities = model.predict_distribution(rows).draws.pdf(means).T
            sizes = [(spectral_ess(d), array_stats.ess(d[None], method="mean")) for d in densities]
            rates.append(np.median(sizes, axis=0) / seconds)
        spectral, split = np.transpose(rates)
        theirs = peer.ess_per_s * peer.yardstick_s / yardstick
        print(
            f"({peer.n}, {peer.p}): ESS per second {spectral.round()} by seed, and LSBP's "
            f"{theirs:.1f}: {np.median(spectral) / theirs:.1f} times. ArviZ's {split.round()}.",
            flush=True,
        )


def compare_on_protocol(shared, workload):
    """CRPS over BART's recorded one, on some of the sets of accuracy.py."""
    import protocol

    bart = pd.read_csv(shared / "data/peer_scores.csv", index_col=["method", "dataset"]).loc["bart"]
    accuracy.MODELS.update(MODELS)
    print(*SETS)
    for name in MODELS:
        scores = pd.DataFrame([accuracy.score(protocol, name, data) for data in SETS], SETS)
        ratios = scores.crps / bart.crps[list(SETS)]
        print(
            f"{name:10} {ratios.to_numpy().round(2)}, together {accuracy.headline(ratios):.2f}; "
            f"90% intervals cover {scores.cover90.mean():.2f}",
            flush=True,
        )


def draw_risk_curves(shared, workload):
    data = pd.read_csv(shared / "data/dde.csv")
    model = StickBreakingRegressor(weights="logit", n_draws=250, random_state=0)
    model.fit(data[["DDE"]], data["GAD"])
    grid = pd.DataFrame({"DDE": np.linspace(3, 120, 100)})
    draws = model.predict_distribution(grid).draws
    figure, ax = plt.subplots(layout="constrained")
    for weeks in 40, 37, 35, 33:
        bnpreg.plot.ribbon(grid["DDE"], draws.cdf(7 * weeks), label=f"{weeks} weeks", ax=ax)
    reference = pd.read_csv(shared / "reference/dde_lsbp.csv").query("DDE <= 120")
    ax.plot(reference["DDE"], reference["probability"], "k:", label="37 weeks, LSBP")
    ax.set(xlabel="DDE in maternal serum", ylabel="probability of an earlier birth", ylim=(0, 1))
    ax.legend(ncols=3, loc="upper left")
    FIGURE.parent.mkdir(exist_ok=True)
    figure.savefig(FIGURE)


def main(shared, *names):
    sys.path += [str(Path(shared) / folder) for folder in ("reference", "data")]
    import workload

    parts = {
        "workload": compare_defaults,
        "dde": compare_risk_curve,
        "efficiency": compare_efficiency,
        "protocol": compare_on_protocol,
        "figure": draw_risk_curves,
    }
    for name in names or parts:
        parts[name](Path(shared), workload)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
