"""Rules keep the names by which command lines and lists of known failures select them, whatever their folders."""

import importlib.util
import os
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from conformance_rig import run_python

from anabranch_conformance.runner.areas import AREAS, area_of
from anabranch_conformance.runner.collection import DEVICE_PARAMETER, PACKAGE_FOLDER, rule_files, rule_of
from anabranch_conformance.runner.patterns import RulePattern

FILES = rule_files()
WRAPPING = "test_casts.py::test_integers_wrap"


def collected(folder, *arguments):
    """Returns the ids of the tests that pytest would run, from a folder that is not ours."""
    run = run_python(folder, "-m", "pytest", "--co", "-q", "-p", "no:cacheprovider", "--device=sim", *arguments)
    assert run.returncode == 0, run.stdout + run.stderr
    return [line for line in run.stdout.splitlines() if ".py::" in line]


def as_rule(nodeid):
    file, _, name = nodeid.partition(".py::")
    return rule_of(
        SimpleNamespace(path=FILES[file], name=name, callspec=SimpleNamespace(params={DEVICE_PARAMETER: "sim"}))
    )


@pytest.fixture(scope="module")
def whole_suite(tmp_path_factory):
    return collected(tmp_path_factory.mktemp("user"), "--pyargs", "anabranch_conformance")


def test_each_released_rule_can_be_selected_and_its_file_keeps_its_area_and_order(whole_suite):
    by_function = defaultdict(list)
    for rule in map(as_rule, whole_suite):
        by_function[rule.name.partition("[")[0]].append(rule)
    _, *blocks = Path(__file__).with_name("released_rules.txt").read_text(encoding="utf-8").split("\n\n")
    files = []
    for area, *names in map(str.splitlines, blocks):
        for name in names:
            found = filter(RulePattern(name).covers, by_function[name.partition("[")[0]])
            assert {rule.area.name for rule in found} == {area}, name
            files.append(name.partition("::")[0])
    assert len(files) == 985
    in_order = dict.fromkeys(nodeid.partition(".py")[0] for nodeid in whole_suite)
    assert [file for file in in_order if file in files] == list(dict.fromkeys(files))


def test_every_file_of_rules_has_an_area():
    assert set(map(area_of, FILES)) == set(AREAS[:-1])


def test_the_files_of_an_area_run_in_alphabetical_order(whole_suite):
    files = list(dict.fromkeys(nodeid.partition(".py")[0] for nodeid in whole_suite))
    assert files == sorted(FILES, key=lambda file: AREAS.index(area_of(file)))


def test_each_file_is_found_by_its_name_alone():
    found = {Path(importlib.util.find_spec(f"anabranch_conformance.{file}").origin).resolve() for file in FILES}
    assert found == set(PACKAGE_FOLDER.rglob("test_*.py"))


def test_pyargs_takes_a_file_or_a_rule_and_deselect_takes_its_id(tmp_path, whole_suite):
    names = "anabranch_conformance.test_casts", "anabranch_conformance.test_indexing::test_three_dimensions"
    wanted = ("test_casts.py::", "test_indexing.py::test_three_dimensions[")
    assert any(nodeid.startswith(WRAPPING) for nodeid in whole_suite)
    assert collected(tmp_path, "--pyargs", *names, "--deselect", WRAPPING) == [
        nodeid for nodeid in whole_suite if nodeid.startswith(wanted) and not nodeid.startswith(WRAPPING)
    ]


def test_k_does_not_see_the_folders(tmp_path, whole_suite):
    words = ["rules", *sorted({path.parent.name for path in FILES.values()})]
    assert collected(tmp_path, "--pyargs", "anabranch_conformance", "-k", " or ".join(words)) == [
        nodeid for nodeid in whole_suite if any(word in nodeid.lower() for word in words)
    ]


def test_inside_the_root_folder_an_id_has_the_rules_folder_only_if_a_path_was_given(tmp_path):
    """A project's virtual environment often lies in its root folder."""
    options = "-c", os.devnull, f"--rootdir={PACKAGE_FOLDER.parent}"
    (by_name,) = collected(tmp_path, *options, "--pyargs", "anabranch_conformance.test_device")
    (by_path,) = collected(tmp_path, *options, FILES["test_device"])
    assert by_name.startswith("anabranch_conformance/test_device.py::")
    assert by_path.startswith("anabranch_conformance/rules/driver/test_device.py::")
