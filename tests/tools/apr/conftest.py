import pytest

from support.scripted import scripted


@pytest.fixture
def saying(tiny, tmp_path):
    """Makes a model file that answers any prompt with these pieces. See scripted()."""
    return lambda *pieces, **options: scripted(tiny(quant="F32"), tmp_path / "says.gguf", pieces, **options)
