import pytest

import anabranch as ab


@pytest.fixture(autouse=True)
def _on_cpu():
    with ab.device("cpu"):
        yield
