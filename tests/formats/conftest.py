import pytest

import meshcut


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes under a name, and return the path."""

    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read_text(saved):
    return lambda name, content, **options: meshcut.read(saved(name, content), **options)
