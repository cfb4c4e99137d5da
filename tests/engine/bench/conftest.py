import gc

import pytest


@pytest.fixture(autouse=True)
def _quick_collections():
    """The benchmark collects garbage before every run; spare it all that pytest has imported."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()
