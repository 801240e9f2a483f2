"""Markovian stick-breaking: exactness, speed, agreement between seeds, and predictive loss.

Usage: python benchmarks/histogram.py PATH_TO_SHARED [reference|speed|seeds|loss ...]
"""

import itertools
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

from bnpreg.histogram import MarkovStickBreaking, cycle, dirichlet, path

SHARED = Path(sys.argv[1])


def timed(function, *args):
    start = time.process_time()
    return function(*args), time.process_time() - start


def reference():
    table = pd.read_csv(SHARED / "reference/msb_posterior_means.csv")
    flat, worst = dirichlet(np.full(30, 2 / 29)), 0
    for (figure, name), rows in table.groupby(["figure", "generator"]):
        second, third = (cycle(30, 3), path(30, 3)) if figure == 4 else (path(30, 3), path(30, 8))
        generator = {"G1": flat, "G2": second, "G3": third, "G4": (flat + 2.5 * second) / 3.5}[name]
        model = MarkovStickBreaking(generator, method="exact").fit_counts(rows["count"])
        errors = model.mean_ - rows["posterior_mean"], model.log_evidence_ - rows["log_evidence"]
        worst = max(worst, np.abs(errors).max())
    print(f"Largest error in means and log evidences: {worst:.1e}")


def permutation_sum(generator, data):
    """The evidence alone, vectorised over orderings; the mean needs one such sum for each bin."""
    G = generator.toarray()
    orderings = np.fromiter(
        itertools.chain.from_iterable(itertools.permutations(data)), np.int8
    ).reshape(-1, len(data))
    weights = np.full(len(orderings), 1 / len(G))
    for j in range(1, len(data)):
        weights *= np.linalg.inv(np.eye(len(G)) - G / j)[orderings[:, j], orderings[:, j - 1]]
    return np.log(weights.mean())


def speed():
    generator, data = path(30, 3.0), list(range(5, 25, 2))
    expected, slow = timed(permutation_sum, generator, data)
    fits = [timed(MarkovStickBreaking(generator, method="exact").fit, data) for _ in range(9)]
    fast = np.median([seconds for _, seconds in fits])
    assert abs(fits[0][0].log_evidence_ - expected) < 1e-10
    print(f"Ten observations: permutations {slow:.2f} s, fit {fast:.4f} s, {slow / fast:.0f} times")


def seeds():
    sys.path.insert(0, str(SHARED / "reference"))
    from workload import yardstick

    unit, shape = yardstick(), stats.norm.pdf(np.linspace(-4, 4, 200))
    print(f"Yardstick {unit:.2f} s\nw n method yardsticks between-seeds stated")
    for w, n in itertools.product(
        [3, 100, 1000], [1, 10, 30, 100, 300, 1000, 3000, 10**4, 10**5, 10**7]
    ):
        counts = np.random.default_rng(n).multinomial(n, shape / shape.sum())
        models = [MarkovStickBreaking(path(200, w), random_state=seed) for seed in (0, 1)]
        seconds = max(timed(model.fit_counts, counts)[1] for model in models)
        gap = np.abs(models[0].mean_ - models[1].mean_).sum() / 2
        stated = np.hypot(*(model.tv_error_ for model in models))
        print(
            f"{w} {n} {models[0].method_} {seconds / unit:.1f} {gap:.4f} {stated:.4f}", flush=True
        )


def loss(n_replicates=5):
    densities = {
        "normal": (stats.norm.cdf, (-5, 5)),
        "gamma": (stats.gamma(2, scale=1 / 1.5).cdf, (0, 8)),
        "two modes": (lambda x: stats.norm.cdf(x, -2, 0.6) + stats.norm.cdf(x, 1.5, 1), (-5, 5)),
    }
    rng, weights = np.random.default_rng(0), np.geomspace(1e-3, 10, 81)[:, None]
    print("density n ours Dirichlet ratio kernel")
    for (name, (cdf, ends)), n in itertools.product(densities.items(), [20, 50, 200]):
        edges = np.linspace(*ends, 51)
        truth = np.diff(cdf(edges)) / np.ptp(cdf(edges))
        ours, dirichlets, kernel = [], [], []
        for _ in range(n_replicates):
            bins = rng.choice(50, n, p=truth)
            model = MarkovStickBreaking(path(50), strength="auto", random_state=0).fit(bins)
            ours.append(stats.entropy(truth, model.mean_))
            dirichlets.append(stats.entropy(truth, model.counts_ + weights, axis=1))
            # Scott's bandwidth; in logs, since its tails underflow.
            estimate = stats.gaussian_kde(bins + rng.random(n)).logpdf(np.arange(0.05, 50, 0.1))
            logs = special.logsumexp(special.log_softmax(estimate).reshape(50, 10), axis=1)
            kernel.append(truth @ (np.log(truth) - logs))
        # The Dirichlet's weight is tuned against the truth, on each sample.
        mine, best = np.mean(ours), np.min(dirichlets, axis=1).mean()
        print(
            f"{name} {n} {mine:.3f} {best:.3f} {mine / best:.2f} {np.mean(kernel):.3f}", flush=True
        )


for part in sys.argv[2:] or ["reference", "speed", "seeds", "loss"]:
    globals()[part]()
