"""Effective samples per CPU second of the LDDP and the joint model, against R's samplers.

    python benchmarks/ddp_efficiency.py PATH_TO_SHARED [CASE ...]

Both sides fit one model with one prior, in four chains on one core. ESS is taken across chains,
as the median over six predictive densities, and the time includes warm-up and those densities.
Every case is compared with the peer's recorded figure, scaled to this machine; a peer that R has
installed is also run here.
"""

import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from bnpreg import ConditionalDensityRegressor, LDDPRegressor

N_CHAINS, MAX_R_HAT = 4, 1.05
AS_GIVEN = {"standardize": False, "y_transform": None, "resolution": None, "concentration": 1}


@dataclass(frozen=True)
class Case:
    peer: str
    n: int
    p: int
    ours: tuple[int, int, int]  # warm-up sweeps, draws and thinning
    theirs: tuple[int, int, int] | None  # None where the peer is unaffordable


CASES = {
    "lddp-500": Case("LDDPdensity", 500, 1, (500, 2000, 5), (500, 600, 5)),
    "ics-500": Case("PYregression_ICS", 500, 1, (200, 4000, 3), (200, 4000, 1)),
    "joint-500": Case("DPcdensity", 500, 1, (500, 2000, 5), (500, 1000, 2)),
    "lddp-2000": Case("LDDPdensity", 2000, 5, (1000, 1000, 10), None),
    "joint-2000": Case("DPcdensity", 2000, 5, (4000, 1000, 100), None),
    "joint-2000-short": Case("DPcdensity", 2000, 5, (500, 300, 5), (500, 300, 5)),
    "lddp-10000": Case("LDDPdensity", 10_000, 10, (500, 100, 5), None),
    "joint-10000": Case("DPcdensity", 10_000, 10, (200, 100, 2), None),
}


def counterpart(peer, X, y):
    """Our estimator with the priors that ddp_peers.R gives the peer."""
    df = X.shape[1] + 3
    if peer == "LDDPdensity":
        return LDDPRegressor(
            coef_mean=0,
            coef_mean_variance=100,
            coef_scale=1,
            coef_df=df,
            variance_shape=3.005,
            variance_rate_prior=(3.005, 2.01),
            **AS_GIVEN,
        )
    if peer == "PYregression_ICS":
        return LDDPRegressor(
            coef_mean_variance=None, coef_scale=100, coef_df=None, variance_rate=y.var(), **AS_GIVEN
        )
    values = np.column_stack([X, y])
    return ConditionalDensityRegressor(
        likelihood="joint",
        location=values.mean(axis=0),
        location_covariance=np.cov(values.T) / 2,
        shrinkage_prior=(3.005, 1.005),
        covariance_df=df,
        covariance_scale=df * np.cov(values.T) / 2,
        covariance_scale_df=df,
        nugget=0,
        **AS_GIVEN,
    )


def run_ours(case, X, y, rows, points):
    """CPU seconds, and densities of shape (chain, draw, row, point of that row)."""
    lengths = dict(zip(("n_warmup", "n_draws", "thin"), case.ours, strict=True))
    model = counterpart(case.peer, X, y).set_params(n_chains=N_CHAINS, random_state=0, **lengths)
    began = time.process_time()
    draws = model.fit(X, y).predict_distribution(rows).draws
    densities = np.stack([draws.pdf(column) for column in points.T], axis=2)
    return time.process_time() - began, densities.reshape(N_CHAINS, -1, *points.shape)


def run_peer(case, X, y, rows, points):
    script, seconds, chains = Path(__file__).resolve().with_name("ddp_peers.R"), 0.0, []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for stem, table in ("data", np.c_[y, X]), ("rows", rows), ("grid", points.ravel()):
            np.savetxt(folder / f"{stem}.csv", table, delimiter=",")
        for seed in range(N_CHAINS):
            command = ["Rscript", script, case.peer, *map(str, (seed, *case.theirs))]
            output = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE)
            seconds += float(output.stdout.split()[-1])
            densities = np.fromfile(folder / "densities.bin").reshape(-1, len(rows), *points.shape)
            chains.append(np.einsum("drrp->drp", densities))
    return seconds, np.array(chains)


def is_installed(package):
    check = f'quit(status = !requireNamespace("{package}", quietly = TRUE))'
    return bool(shutil.which("Rscript")) and not subprocess.run(["Rscript", "-e", check]).returncode


def report(label, lengths, seconds, densities):
    """Print one side's line; return its milliseconds per sweep and its ESS per second."""
    traces = densities.reshape(N_CHAINS, lengths[1], -1).transpose(2, 0, 1)
    r_hat = array_stats.rhat(traces).max()
    sweep = 1000 * seconds / (N_CHAINS * (lengths[0] + lengths[1] * lengths[2]))
    rate = np.median(array_stats.ess(traces, method="mean")) / seconds
    # As the recorded figures were taken, which cannot see a chain that is stuck.
    within = np.median(array_stats.ess(traces[:, :, None], method="mean").sum(axis=1)) / seconds
    print(
        f"  {label:9} {sweep:8.3f} ms/sweep {rate:8.2f} ESS/s  worst R-hat {r_hat:.3f}"
        f"{'' if r_hat < MAX_R_HAT else ' (not converged: ESS does not count)'}"
        f"  {within:.2f} ESS/s chain by chain  mean densities {traces.mean(axis=(1, 2)).round(2)}"
    )
    return sweep, rate if r_hat < MAX_R_HAT else np.nan


def main(shared, names):
    workload = runpy.run_path(shared / "reference" / "workload.py")
    recorded = pd.read_csv(shared / "reference" / "peer_speed.csv").query("missing == 0")
    recorded = recorded.set_index(["function", "n"])
    yardstick = workload["yardstick"]()
    print(f"Yardstick {yardstick:.2f} s")
    for name in names or CASES:
        case = CASES[name]
        X, y = workload["make"](case.n, case.p)
        rows = np.full((3, case.p), 0.5)
        rows[:, 0] = 0.25, 0.5, 0.75
        problem = X, y, rows, workload["_mixture"](rows)[1]
        record = recorded.loc[case.peer, case.n]
        print(f"{name}: {record.package} {case.peer}, {case.n} rows, {case.p} columns", flush=True)
        sweep, rate = report("bnpreg", case.ours, *run_ours(case, *problem))
        slowdown = yardstick / record.yardstick_s
        peers = {"recorded, scaled": (record.ms_per_sweep * slowdown, record.ess_per_s / slowdown)}
        if case.theirs and is_installed(record.package):
            peers["run here"] = report(record.package, case.theirs, *run_peer(case, *problem))
        for source, (their_sweep, their_rate) in peers.items():
            ratios = f"sweeps {their_sweep / sweep:.0f}×, ESS/s {rate / their_rate:.1f}×"
            print(f"  against {source}: {ratios}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
