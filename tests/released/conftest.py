import gc

import pytest


@pytest.fixture(autouse=True)
def quick_garbage_collection():
    """Experiments and studies collect garbage after each run. Walking torch's objects would outlast these tiny runs."""
    gc.freeze()
    yield
    gc.unfreeze()
