"""Vector loops, written once and compiled for each instruction set.

Every ``<family>.pyx`` here is built as ``<family>_baseline``, ``<family>_avx2`` and
``<family>_avx512``. Python code calls the functions of ``load(family)``. Cython code takes a
struct of function pointers, declared in ``<family>.pxd``, from that module's ``table`` capsule.
"""

from importlib import import_module
from typing import Any

from numpy._core._multiarray_umath import __cpu_features__

_REQUIRED_FEATURES = {
    "baseline": (),
    "avx2": ("AVX2", "FMA3"),
    "avx512": ("AVX2", "FMA3", "AVX512F", "AVX512DQ", "AVX512VL", "AVX512BW"),
}

# Importing a variant already runs its instructions, so the CPU is asked first.
SUPPORTED = [
    name
    for name, features in _REQUIRED_FEATURES.items()
    if all(__cpu_features__.get(feature) for feature in features)
]
variant = SUPPORTED[-1]


def load(family: str) -> Any:
    """Return the module of one family of loops, for the chosen instruction set."""
    return import_module(f"{__name__}.{family}_{variant}")
