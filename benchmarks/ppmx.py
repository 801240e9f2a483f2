"""PPMx: agreement with a reference sampler, speed beside ppmSuite, and coverage of bands.

    python benchmarks/ppmx.py PATH_TO_SHARED [reference] [speed] [bands]

Times are CPU seconds on one core. ppmSuite's recorded figures are scaled to this machine, and it
is also run here if R has it installed.
"""

import runpy
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import expit

from bnpreg import ExtrapolationWarning, PPMxRegressor
from bnpreg.posterior import band

PPMSUITE_DEFAULTS = {
    "similarity": "auxiliary",
    "concentration": 1,
    "sd_max": 1,
    "mean_prior": (0, 100**2),
    "mean_sd_max": 1,
    "standardize": False,
    "y_transform": None,
    "resolution": None,
    "random_state": 0,
}
# Rows: chains, warm-up sweeps, draws and thinning; then the peer's, where it is affordable.
RUNS = {
    500: ((4, 100, 2500, 1), (4, 200, 3000)),
    2000: ((1, 50, 25, 4), (1, 10, 10)),
    10_000: ((1, 30, 20, 1), None),
}


def reference(shared):
    table, pairs, rows = (
        pd.read_csv(shared / f"reference/ppmx_{name}.csv")
        for name in ("data", "coclustering", "predictions")
    )
    y = table.pop("y")
    model = PPMxRegressor(**PPMSUITE_DEFAULTS, n_chains=200, n_warmup=50, n_draws=100, thin=3)
    labels = model.fit(table, y).label_draws_.reshape(-1, len(y))
    together = np.mean(labels[:, pairs.i] == labels[:, pairs.j], axis=0)
    means = model.predict(rows[table.columns])
    print(f"Clusters: {np.mean(labels.max(axis=1) + 1):.2f}")
    print(f"Largest error in co-clustering: {np.abs(together - pairs.corrected).max():.4f}")
    print(f"Largest error in predictive means: {np.abs(means - rows.corrected).max():.4f}")


def has_ppmsuite():
    check = 'quit(status = !requireNamespace("ppmSuite", quietly = TRUE))'
    return bool(shutil.which("Rscript")) and not subprocess.run(["Rscript", "-e", check]).returncode


def run_ppmsuite(X, y, n_chains, n_warmup, n_draws):
    script, lines = Path(__file__).with_name("ppmx_peer.R"), []
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        np.savetxt(file.name, np.c_[y, X], delimiter=",")
        for seed in range(n_chains):
            command = ["Rscript", script, file.name, *map(str, (seed, n_warmup, n_draws))]
            output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
            lines.append(np.array(output.strip().splitlines()[-1].split(), dtype=float))
    return np.sum(lines, axis=0)[0], np.array(lines)[:, 1:], n_chains * (n_warmup + n_draws)


def report(label, elapsed, clusters, n_sweeps):
    """Print one side's line; return its milliseconds per sweep and its ESS per second."""
    r_hat = array_stats.rhat(clusters) if len(clusters) > 1 else np.nan
    rate = array_stats.ess(clusters, method="mean") / elapsed if r_hat < 1.05 else np.nan
    sweep = 1000 * elapsed / n_sweeps
    print(
        f"  {label:9} {sweep:9.3f} ms/sweep {clusters.mean():7.1f} clusters "
        f"{rate:7.1f} ESS/s  R-hat {r_hat:.3f}"
    )
    return sweep, rate


def speed(shared):
    workload = runpy.run_path(shared / "reference/workload.py")
    recorded = pd.read_csv(shared / "reference/peer_speed.csv").query("package == 'ppmSuite'")
    yardstick = workload["yardstick"]()
    for record in recorded.itertuples():
        print(f"{record.n} rows, {record.p} columns, {record.missing:.0%} missing")
        X, y = workload["make"](record.n, record.p, record.missing)
        X, y = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0), (y - y.mean()) / y.std()
        (n_chains, n_warmup, n_draws, thin), theirs = RUNS[record.n]
        lengths = {"n_chains": n_chains, "n_warmup": n_warmup, "n_draws": n_draws, "thin": thin}
        start = process_time()
        sizes = PPMxRegressor(**PPMSUITE_DEFAULTS, **lengths).fit(X, y).draws_["sizes"]
        elapsed, clusters = process_time() - start, np.count_nonzero(sizes, axis=2).astype(float)
        sweep, rate = report("bnpreg", elapsed, clusters, n_chains * (n_warmup + n_draws * thin))
        slowdown = yardstick / record.yardstick_s
        peers = {"recorded, scaled": (record.ms_per_sweep * slowdown, record.ess_per_s / slowdown)}
        if theirs and has_ppmsuite():
            peers["run here"] = report("ppmSuite", *run_ppmsuite(X, y, *theirs))
        for source, (their_sweep, their_rate) in peers.items():
            ratios = f"sweeps {their_sweep / sweep:.0f}×, ESS/s {rate / their_rate:.1f}×"
            print(f"  against {source}: {ratios}", flush=True)


def bands(shared):
    """How often 90% bands for the mean hold the truth, at seven points in 50 tables of 300 rows."""
    grid = np.linspace(-1.2, 1.2, 7)
    for similarity in "learned", "auxiliary":
        model, hits = PPMxRegressor(similarity=similarity, n_warmup=80, thin=2), []
        for seed in range(50):
            rng = np.random.default_rng(seed)
            x, noise = rng.normal(size=300), rng.normal(0, 0.3, 300)
            modes = 4 * (rng.random(300) < expit(x))
            for y, truth in (modes, 4 * expit(grid)), (np.sin(x), np.sin(grid)):
                model.set_params(random_state=seed).fit(x[:, None], y + noise)
                lower, upper = band(model.predict_distribution(grid[:, None]).draws.mean(), 0.9)
                hits.append(np.mean((lower < truth) & (truth < upper)))
        print(f"{similarity}: two modes {np.mean(hits[::2]):.2f}, a sine {np.mean(hits[1::2]):.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ExtrapolationWarning)
    parts = {part.__name__: part for part in (reference, speed, bands)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
