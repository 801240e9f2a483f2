"""Models saved by earlier code must open and predict as they did.

`python tests/test_saved_models.py` saves the examples that have no file in the current format.
"""

import lzma
import pickle
from pathlib import Path

import pytest
from battery.catalogue import EXAMPLES, NAMES, public_estimators
from numpy.testing import assert_allclose

from bnpreg._saving import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved_models"
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def current_file(name):
    return FOLDER / f"format_{FORMAT_VERSION}" / f"{name}.pkl.xz"


def save(name):
    model = EXAMPLES[name].fit()
    saved = pickle.dumps((model, EXAMPLES[name].predict(model)), protocol=4)
    current_file(name).parent.mkdir(parents=True, exist_ok=True)
    current_file(name).write_bytes(lzma.compress(saved))


def test_every_public_estimator_has_a_saved_model():
    saved = {type(EXAMPLES[name].estimator) for name in EXAMPLES if current_file(name).exists()}
    assert saved == public_estimators()


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_predicts_as_it_did(name, variant):
    for file in {current_file(name), *FOLDER.glob(f"*/{name}.pkl.xz")}:
        model, expected = pickle.loads(lzma.decompress(file.read_bytes()))
        # Some loops work in single precision, and each instruction set rounds in its own way.
        assert_allclose(EXAMPLES[name].predict(model), expected, rtol=1e-4, atol=1e-4)
        assert model.get_params().keys() == EXAMPLES[name].estimator.get_params().keys()


@pytest.mark.parametrize("name", NAMES)
def test_a_model_saved_in_a_later_format_is_refused(name, monkeypatch):
    model = pickle.loads(lzma.decompress(current_file(name).read_bytes()))[0]
    with monkeypatch.context() as later:
        later.setattr("bnpreg._saving.FORMAT_VERSION", FORMAT_VERSION + 1)
        saved, state = pickle.dumps(model), model.__getstate__()
    with pytest.raises(ValueError, match="Upgrade bnpreg"):
        pickle.loads(saved)
    # A stack or autoregression must refuse on its own account, whatever its members are.
    with pytest.raises(ValueError, match=f"This {type(model).__name__} was saved"):
        model.__setstate__(state)


if __name__ == "__main__":
    for name in EXAMPLES:
        if not current_file(name).exists():
            save(name)
