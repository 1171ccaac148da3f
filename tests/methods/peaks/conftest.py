import pytest

from scripts.benchmark_peaks import nuclei


@pytest.fixture(scope="session")
def field():
    image, truth = nuclei((256, 256), size=24)
    image.flags.writeable = False
    return image, truth
