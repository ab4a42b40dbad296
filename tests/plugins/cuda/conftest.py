import pytest

from support.cuda import Gpu, skip_without_simulator


@pytest.fixture(scope="session", autouse=True)
def simulator():
    """Comes before the fixtures that make or download models."""
    skip_without_simulator()


@pytest.fixture
def gpu(apr):
    """apr with both CUDA plugins, on the simulated driver."""
    return Gpu(apr)
