"""How far the inner loops are from this machine's arithmetic limit.

    python benchmarks/loops.py

The limit is the measured rate of a loop of nothing but multiply-adds, and twice that in single
precision. A loop's operations are the additions and multiplications in its source, polynomials
included; comparisons, bit operations and work done once per row do not count. It needs Cython
and a C compiler.
"""

import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

from bnpreg._samplers import loops

ROOT = Path(__file__).resolve().parents[1]
K, D = 16, 16  # components and features
N_CLUSTERS, N_ROWS = 128, 512  # for the urn
EXPF, LOGF, EXP, MILLS = 16, 13, 31, 36  # operations in the vector functions of those names
OPERATIONS = 2e8  # in one timing

# Operations for each row of a tile
SOFTMAX = {"project": 2 * D * K, "accumulate": 2 * D * K, "contrast": (EXPF + 7) * K}
TILES = {"linear": 2 * D, "add_normal": 5, "draw_labels": (EXP + 3) * K, "add_gram": D * (D + 1)}
# For one row against every cluster, or against one cluster's matrix
CLUSTERS = {
    "add_quadratics": 5 * D * N_CLUSTERS,
    "add_regressions": (6 * D + LOGF + 7) * N_CLUSTERS,
    "exponentiate": (EXPF + 2) * N_CLUSTERS,
}
MATRICES = {"product": 2 * D * (D + 1), "add_outer": 2 * D * D}
ATOMS = {"add_normal": 5 * N_ROWS, "transfer": (3 + (LOGF + 8) / 4) * N_ROWS}


def build(folder):
    """Compile loop_repeats.pyx for the instruction set that the package chose."""
    sys.path += [str(ROOT), folder]
    width, flags = import_module("setup").VARIANTS[loops.variant]
    extension = Extension(
        "loop_repeats",
        [str(ROOT / "benchmarks/loop_repeats.pyx")],
        extra_compile_args=["-O3", "-g0", *flags, f"-DVECTOR_BYTES={width}"],
    )
    setup(
        ext_modules=cythonize(extension, build_dir=folder, include_path=[str(ROOT)], quiet=True),
        script_args=["-q", "build_ext", "--build-lib", folder, "--build-temp", folder],
    )
    return import_module("loop_repeats")


def rate(run, operations):
    """The best of 15 timings, in 10⁹ operations a second."""
    repeats, times = int(OPERATIONS / operations), []
    for _ in range(15):
        start = process_time()
        run(repeats)
        times.append(process_time() - start)
    return repeats * operations / min(times) / 1e9


def partition_mixture(n_draws=16):
    """A tile of complete rows, each of which keeps a few of the clusters."""
    module, rng = loops.load("partition_mixture"), np.random.default_rng(0)
    shape, n_rows = (n_draws, N_CLUSTERS), module.TILE_ROWS
    cells, terms = np.ones((1, D, 2, n_rows), "f"), rng.normal(size=(*shape, D, 3)).astype("f")
    cells[:, :, 0], terms[..., 1] = rng.normal(size=(D, n_rows)), 1
    out = np.zeros((3, n_rows, n_draws, 32))
    draws = {
        "views": np.zeros(n_draws, np.intp),
        "counts": np.full(n_draws, N_CLUSTERS),
        "terms": terms,
        "weight_tilts": np.zeros((*shape, D), "f"),
        "negligible": 1e-4,
        **dict.fromkeys(["log_weights", "weight_errors"], np.zeros(shape, "f")),
        **dict.fromkeys(["means", "variances"], np.ones(shape)),
        **dict.fromkeys(["slopes", "slope_terms"]),
    }

    def run(repeats):
        for _ in range(repeats):
            module.fill_components(out, cells, cells[:, :0], None, **draws)

    return run, (9 * D + EXPF + 6) * n_rows * n_draws * N_CLUSTERS


def cases(repeats):
    """Name, whether it is in single precision, a function of the repeats, and its operations."""
    for family, counts in ("softmax", SOFTMAX), ("tiles", TILES):
        for name, count in counts.items():
            run = partial(getattr(repeats, family), name, K, D)
            yield f"{family}.{name}", family == "softmax", run, count * repeats.ROWS
    for name, count in (CLUSTERS | MATRICES).items():
        run = partial(repeats.clusters, name, N_CLUSTERS, D)
        yield f"clusters.{name}", name in CLUSTERS, run, count
    for name, count in ATOMS.items():
        yield f"atoms.{name}", True, partial(repeats.atoms, name, N_ROWS), count
    yield "partition_mixture.fill_components", True, *partition_mixture()

    parts = np.random.default_rng(0).uniform(0.5, 1, (3, 1, 64, K))
    mixtures, size = loops.load("mixture").Mixtures(*parts), parts[0].size
    yield (
        "mixture.density",
        False,
        lambda n: mixtures.evaluate(np.ones((1, n)), 0),
        (EXP + 7) * size,
    )
    per_point = (EXP + MILLS + 9) * size
    yield "mixture.tail", False, lambda n: mixtures.evaluate(np.ones((1, n)), 1), per_point


def main():
    with TemporaryDirectory() as folder:
        repeats = build(folder)
    limit = rate(repeats.multiply_add, repeats.PEAK_OPERATIONS)
    print(f"Limit with {loops.variant}: {limit:.1f} GFLOP/s in double precision\n")
    print("| loop | precision | GFLOP/s | of the limit |\n|-|-|-:|-:|")
    for name, single, run, operations in cases(repeats):
        reached, precision = rate(run, operations), "single" if single else "double"
        print(f"| `{name}` | {precision} | {reached:.1f} | {reached / limit / (1 + single):.0%} |")


if __name__ == "__main__":
    main()
