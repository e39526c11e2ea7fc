from pathlib import Path

import pytest

PUBLIC_MODELS = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of third-party models with known answers."""
    if not PUBLIC_MODELS.is_dir():
        pytest.skip("the public models are not in ../shared/data")
    return PUBLIC_MODELS
