"""Score estimators on the 25 sets of the benchmark protocol, and time BART beside them.

    python benchmarks/accuracy.py PATH_TO_SHARED [--models conditional stacking] [--sets yacht]

Times are CPU seconds on one core, for a fit and 99 quantiles. With --recorded-bart, BART is not
run, and its recorded scores and times stand in.
"""

import argparse
import sys
import warnings
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bnpreg

MODELS = {
    "conditional": lambda: bnpreg.ConditionalDensityRegressor(),
    "joint": lambda: bnpreg.ConditionalDensityRegressor(likelihood="joint"),
    "stacking": lambda: bnpreg.StackingDensityRegressor(),
    "lddp": lambda: bnpreg.LDDPRegressor(),
    "ppmx": lambda: bnpreg.PPMxRegressor(),
    "vdlreg": lambda: bnpreg.VDLRegRegressor(),
    "sticks": lambda: bnpreg.StickBreakingRegressor(),
    "bart": lambda: bnpreg.baselines.BARTRegressor(),
}


def score(protocol, name, dataset):
    """Means over folds."""
    X, y = protocol.load(dataset)
    folds = []
    for train, test in protocol.folds(len(y)):
        start = process_time()
        model = MODELS[name]().set_params(random_state=0).fit(X.iloc[train], y[train])
        fitted = process_time()
        quantiles = model.predict_quantiles(X.iloc[test], protocol.LEVELS)
        folds.append(
            {
                "fit_cpu_s": fitted - start,
                "predict_cpu_s": process_time() - fitted,
                "crps": protocol.crps(y[test], quantiles),
                "cover90": protocol.cover90(y[test], quantiles),
                "below1": np.mean(y[test] < quantiles[:, 0]),
                "above99": np.mean(y[test] > quantiles[:, -1]),
                "tested": len(test),
            }
        )
    folds = pd.DataFrame(folds)
    return {"method": name, "dataset": dataset, **folds.mean(), "tested": folds.tested.sum()}


def headline(ratios):
    return np.exp(np.log(ratios.clip(0.5, 2)).mean())


def report(ours, bart, best_peer):
    """One model's table and summary; each argument is indexed by data set."""
    cpu = ["fit_cpu_s", "predict_cpu_s"]
    table = pd.DataFrame(
        {
            "crps": ours.crps,
            "to BART": ours.crps / bart.crps,
            "to best peer": ours.crps / best_peer,
            "cover90": ours.cover90,
            "cpu s": ours[cpu].sum(axis=1),
            "cpu to BART": ours[cpu].sum(axis=1) / bart[cpu].sum(axis=1),
        }
    ).loc[ours.index]
    shortfall = (0.9 - ours.cover90) / np.sqrt(0.09 / ours.tested)
    tails = np.average(ours[["below1", "above99"]], axis=0, weights=ours.tested)
    time_ratios = np.exp(np.log(ours[cpu] / bart[cpu]).mean())
    print(table.to_string(float_format="{:.4g}".format))
    print(
        f"CRPS to BART {headline(table['to BART']):.3f} (worst {table['to BART'].max():.3f}), "
        f"to the best peer {headline(table['to best peer']):.3f}\n"
        f"CPU time to BART {np.exp(np.log(table['cpu to BART']).mean()):.3f} "
        f"(fit {time_ratios.fit_cpu_s:.3f}, quantiles {time_ratios.predict_cpu_s:.3f})\n"
        f"90% intervals cover {ours.cover90.mean():.3f}; the worst set is {shortfall.max():.1f} "
        f"standard errors short\n"
        f"below the 1% quantile {tails[0]:.2%}, above the 99% quantile {tails[1]:.2%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shared", type=Path, help="the folder that holds data/protocol.py")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["conditional", "stacking"])
    parser.add_argument("--sets", nargs="+", help="default: all 25")
    parser.add_argument("--recorded-bart", action="store_true")
    parser.add_argument("--csv", type=Path, help="also write each set's scores here")
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.shared / "data"))
    import protocol

    names = dict.fromkeys(arguments.models + ([] if arguments.recorded_bart else ["bart"]))
    rows = []
    for dataset in arguments.sets or protocol.datasets():
        for name in names:
            rows.append(row := score(protocol, name, dataset))
            print(f"{dataset} {name}: CRPS {row['crps']:.4g}", file=sys.stderr, flush=True)
            if arguments.csv:
                pd.DataFrame(rows).to_csv(arguments.csv, index=False)

    results = (
        pd.DataFrame(rows)
        .set_index(["method", "dataset"])
        .sort_index(level=0, sort_remaining=False)
    )
    peers = pd.read_csv(arguments.shared / "data/peer_scores.csv", index_col=["method", "dataset"])
    bart = peers.loc["bart"].copy()
    if "bart" in names:  # scores stay those of the protocol; only the times are this machine's
        bart.update(results.loc["bart", ["fit_cpu_s", "predict_cpu_s"]])
    for name in names:
        print(f"\n{name}")
        report(results.loc[name], bart, peers.crps.groupby("dataset").min())


if __name__ == "__main__":
    warnings.simplefilter("ignore", bnpreg.ExtrapolationWarning)
    with threadpool_limits(1):
        main()
