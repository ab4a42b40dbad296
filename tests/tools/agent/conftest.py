import pytest

from support.agent import Coder


@pytest.fixture
def coder(apr, tiny, tmp_path):
    return Coder(apr, tiny(context=65536), tmp_path)
