import pytest

from tests.app.stage import Stage


@pytest.fixture
def stage(qapp, tmp_path):
    return Stage(tmp_path)
