from pathlib import Path

import pandas as pd
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def penguins():
    return pd.read_csv(EXAMPLES / "penguins.csv")


@pytest.fixture
def write(tmp_path):
    """Save text, byte for byte, and give the path."""

    def save(text, name="table.csv", encoding="utf-8"):
        (path := tmp_path / name).write_bytes(text.encode(encoding))
        return path

    return save
