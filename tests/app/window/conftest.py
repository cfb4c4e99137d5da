import pytest

from app.settings import SettingsStore
from app.widgets.theme import LIGHT, apply_theme


@pytest.fixture(autouse=True)
def light(qapp):
    apply_theme(qapp, LIGHT)


@pytest.fixture
def store(tmp_path):
    return SettingsStore(tmp_path / "settings.json")
