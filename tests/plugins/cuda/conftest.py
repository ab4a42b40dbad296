import pytest

from support.cuda import Gpu


@pytest.fixture
def gpu(apr):
    """apr with both CUDA plugins, on the simulated driver."""
    return Gpu(apr)
