"""The compiled extensions; everything else is in pyproject.toml."""

import os
import platform
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

LOOPS = Path("bnpreg/_samplers/loops")
SHARED = "bnpreg._samplers._cython_runtime"
CHECKED = bool(os.environ.get("BNPREG_BOUNDSCHECK"))
# A checked build is for finding faults: it compiles quickly and keeps line numbers.
OPTIMIZATION = ["-Og", "-g1"] if CHECKED else ["-O3", "-g0"]

# Instruction set: (bytes in a vector register, compiler flags).
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, *(f"-mavx512{part}" for part in ("f", "dq", "vl", "bw"))]
VARIANTS = {"baseline": (16, [])}
if platform.machine() == "x86_64":
    VARIANTS |= {"avx2": (32, AVX2), "avx512": (64, [*AVX512, "-mprefer-vector-width=512"])}


def module_name(path: Path) -> str:
    return ".".join(path.with_suffix("").parts)


def extension(name: str, source: Path) -> Extension:
    numpy_root = Path(np.__file__).parent
    return Extension(
        name,
        [str(source)],
        include_dirs=[np.get_include()],
        library_dirs=[str(numpy_root / "random/lib"), str(numpy_root / "_core/lib")],
        libraries=["npyrandom", "npymath"],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    )


def translate(extensions: list[Extension], folder: str, flags: list[str]) -> list[Extension]:
    translated = cythonize(
        extensions,
        nthreads=os.cpu_count(),
        build_dir=f"build/cython/{folder}",
        shared_utility_qualified_name=SHARED,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "cpow": True,
            "auto_pickle": False,
            "autotestdict": False,
        },
    )
    # Set afterwards, since cythonize would merge the flags of all builds of one source.
    for module in translated:
        # Trapping math and errno both stop the compiler from vectorising.
        module.extra_compile_args = [*OPTIMIZATION, "-fno-trapping-math", "-fno-math-errno", *flags]
    return translated


if __name__ == "__main__":  # Cython's worker processes may import this file
    sources = [path for path in sorted(Path("bnpreg").rglob("*.pyx")) if path.parent != LOOPS]
    runtime = extension(SHARED, Path(*SHARED.split(".")).with_suffix(".c"))
    modules = translate([runtime, *(extension(module_name(p), p) for p in sources)], "common", [])
    for variant, (width, flags) in VARIANTS.items():
        loops = [extension(f"{module_name(p)}_{variant}", p) for p in sorted(LOOPS.glob("*.pyx"))]
        modules += translate(loops, variant, [*flags, f"-DVECTOR_BYTES={width}"])

    setup(ext_modules=modules, options={"build_ext": {"parallel": os.cpu_count()}})
