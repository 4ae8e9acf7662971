"""The reference for plugins is what docs/interface_pages.py makes of the docstrings, and none of those is missing."""

import re

import pytest
from manual_pages import text_of
from reference_rig import SCRIPT, Reference, edited_reference

from anabranch import spi
from anabranch.spi import hooks


@pytest.fixture(scope="module")
def reference():
    return Reference()


@pytest.mark.parametrize("page", SCRIPT["PAGES"])
def test_the_page_is_up_to_date(reference, page):
    is_current = text_of(page) == reference.text(page)
    assert is_current, f"docs/{page} is stale: run `python docs/interface_pages.py`"


def test_every_public_name_and_member_has_a_docstring(reference):
    assert list(reference.undocumented()) == []


@pytest.mark.parametrize("module", [spi, spi.ir, spi.codegen, hooks], ids=lambda module: module.__name__)
def test_the_pages_have_every_name_for_plugins(module):
    """The script parses the source, so this compares its findings with what an import gives."""
    names = [name for name in vars(hooks) if name.startswith("anabranch_")] if module is hooks else module.__all__
    headings = re.findall(r"^### `(\w+)`$", "".join(map(text_of, SCRIPT["PAGES"])), re.M)
    assert set(names) - set(headings) <= {"codegen", "ir"}
    assert len(headings) == len(set(headings))


def test_a_changed_docstring_makes_its_page_stale(tmp_path):
    edited = edited_reference(tmp_path, "Zero only polls.", "Zero waits.")
    assert edited.text("interface.md") == text_of("interface.md").replace("Zero only polls.", "Zero waits.")


def test_a_new_name_is_on_its_page_with_no_edit_and_must_have_docstrings(tmp_path):
    exports = '__all__ = [\n    "BASIC",'
    added = "class Novel(Load):\n    size = 1\n    def uses(self): ...\n    def grow(self, by: int = 2) -> int: ...\n"
    edited = edited_reference(tmp_path, exports, f'{added}{exports} "Novel",')
    assert list(edited.undocumented()) == ["Novel", "Novel.size", "Novel.grow"]
    entry = "### `Novel`\n\nInherits from [`Load`](#load).\n\n-   `size = 1`\n-   `grow(by: int = 2) -> int`\n"
    assert f"## Other names\n\n{entry}" in edited.text("interface-ir.md")


def test_a_page_that_asks_for_what_is_not_public_is_refused(tmp_path):
    edited = edited_reference(tmp_path, "begin docstrings: Backend,", "begin docstrings: Nonesuch,")
    with pytest.raises(SystemExit, match="asks for Nonesuch"):
        edited.rewrite()
