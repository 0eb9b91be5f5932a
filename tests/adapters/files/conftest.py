from pathlib import Path

import pytest

import oncemap as om
from oncemap.adapters.files import delimited, jsonrows, parts


@pytest.fixture
def save():
    def save(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save


@pytest.fixture
def read(save):
    """Save content under a name, and return the columns that it reads as."""
    return lambda content, name="a.csv", **options: om.read(save(name, content), **options).to_arrow().to_pydict()


@pytest.fixture
def refusal(read):
    """Save content under a name, and return the message with which it is refused."""

    def refusal(*args, **options):
        with pytest.raises(om.InputError) as caught:
            read(*args, **options)
        return str(caught.value)

    return refusal


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a small file cross every boundary that a large one does."""
    monkeypatch.setattr(parts, "BLOCK_BYTES", 128)
    monkeypatch.setattr(delimited, "_KEEP_BYTES", 256)
    monkeypatch.setattr(jsonrows, "_SAMPLE_BYTES", 16)
