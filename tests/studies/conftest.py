import pytest
from studies.support import MODELS, SETTINGS, results

import meshcut


@pytest.fixture(scope="session")
def plain():
    """The small study's rows from an undisturbed run in this process, without their times."""
    rows = meshcut.study(MODELS, **SETTINGS).rows
    assert len(rows) == 12 and all(row.solved for row in rows)
    return results(rows)
