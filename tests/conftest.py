from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

IMAGES = Path(__file__).parents[1] / "images"


@pytest.fixture(scope="session", params=["astronaut", "coffee", "chelsea"])
def any_photo(request):
    return np.asarray(Image.open(IMAGES / f"{request.param}.jpg"))


@pytest.fixture(scope="session")
def photo():
    """A small, read-only RGB photograph."""
    return np.asarray(Image.open(IMAGES / "coffee.jpg").reduce(3))
