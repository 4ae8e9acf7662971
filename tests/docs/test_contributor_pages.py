"""The paths, modules and names that the pages for contributors put in backticks exist."""

import pytest
from manual_pages import text_of
from source_names import missing_names

PAGES = ("architecture.md", "vectoriser.md", "optimiser.md", "maths.md", "conformance.md")


@pytest.mark.parametrize("page", PAGES)
def test_every_name_exists(page):
    assert missing_names(text_of(page)) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("core/anabranch/spi/", "core/anabranch/spy/"),
        ("spi/driver.py", "pi/driver.py"),
        ("anabranch_trace/relay.py", "anabranch_dask/relay.py"),
        ("public_names.txt", "private_names.txt"),
        ("spi/driver.py::Queue.launch", "spi/driver.py::Queue.lunch"),
        ("spi/driver.py::Queue", "spi/extensions.py::Queue"),
        ("anabranch.spi.driver", "anabranch.spi.diver"),
        ("anabranch_trace.relay", "anabranch_race.relay"),
        ("codegen.prepare()", "codegen.repair()"),
        ("driver.SPI_VERSION", "driver.API_VERSION"),
        ("kernel.low_thresholds", "kernel.high_thresholds"),
        ("ab.kernel", "ab.colonel"),
        ("TimedMark.wait", "TimedMark.weight"),
        ("Backend.compile", "Backhand.compile"),
    ],
)
def test_a_name_that_does_not_exist_is_found(right, wrong):
    assert missing_names(f"See `{right}` and `{wrong}`, or run `python {wrong} --all`.") == [wrong, wrong]


def test_formulas_variables_and_listings_are_not_names():
    assert missing_names("`1 / x`, `1/x`, `1.5`, `value.bounds`, `np.float32`, `.tox`\n```\n`no/such.py`\n```") == []
