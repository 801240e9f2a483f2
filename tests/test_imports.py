import subprocess
import sys

import pytest

import bnpreg

LOADED = "import sys; {}; print(*sys.modules)"


def loaded_by(statement):
    command = [sys.executable, "-c", LOADED.format(statement)]
    return set(subprocess.check_output(command, text=True).split())


@pytest.mark.parametrize("name", bnpreg.__all__)
def test_every_public_name_loads(name):
    assert getattr(bnpreg, name).__name__.split(".")[-1] == name
    assert name in dir(bnpreg)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Regresor"):
        _ = bnpreg.Regresor


def test_importing_the_package_loads_no_dependency():
    assert not loaded_by("import bnpreg") & {"numpy", "scipy", "sklearn"}


def test_an_estimator_loads_only_what_it_needs():
    loaded = loaded_by("from bnpreg import LDDPRegressor")
    assert "bnpreg.regression.lddp" in loaded
    assert not loaded & {"arviz_stats", "matplotlib", "sklearn.ensemble", "bnpreg.spacetime"}
