"""The programs, pickles, module files and plugins of earlier releases work unchanged.

Each release has a folder in `frozen/`. Its files are never edited: when a test here fails, mend the library.

| File | Is |
|---|---|
| `record.py`, `samples.py` | The script with which the release wrote the files below, and the values that it stored |
| `values.pickle`, `references.pickle` | Pickles of values; pickles of the public functions and classes themselves |
| `modules/`, `programs/` | Module files, with and without binaries; the examples of its manual |
| `site/` | Backends and plugins written for it, as pip would install them |
| `public_names.txt` | Its public names and signatures |
| `observe.py`, `expected.json` | A script that uses all of those and prints what it saw; what it saw in the release |

For a new release, copy the latest folder's scripts and `site/`, add what the release adds, and run `record.py`.
"""

import ast
import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import needs
import pytest

HERE = Path(__file__).parent
RELEASES = sorted(path.parent for path in HERE.glob("frozen/*/expected.json"))
RULES = {
    "tiny": ("test_device", "test_memory", "test_queues", "test_first_kernels", "test_groups"),
    "extended": ("test_device", "test_first_kernels", "test_capabilities", "test_driver_extensions", "test_faults"),
}
"""The sample of the conformance suite that each frozen backend runs."""

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the frozen backends are for Linux")


def expected_of(release):
    return json.loads((release / "expected.json").read_text("utf-8"))


def each_subject(kind):
    """Parametrises a test by release, and by each subject of this kind that the release recorded."""
    pairs = [(release, subject) for release in RELEASES for subject in expected_of(release)]
    cases = [
        pytest.param(release, subject, id=f"{release.name}-{subject.split()[-1]}")
        for release, subject in pairs
        if subject.split()[0] == kind
    ]
    assert cases, f"no release has recorded a subject of the kind {kind!r}"
    return pytest.mark.parametrize(("release", "subject"), cases)


def python(*arguments, folder, **variables):
    """The output of a fresh process, which has imported nothing that a user's would not have."""
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def observed(release, subject, folder):
    return json.loads(python(release / "observe.py", *subject.split(), folder=folder))


def differences(expected, found, path):
    """Yields a line for each part of `expected` that `found` lacks or has otherwise. Dictionaries may gain keys."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, part in expected.items():
            yield from differences(part, found.get(key, "<missing>"), f"{path} > {key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for position, (part, other) in enumerate(zip(expected, found, strict=True)):
            yield from differences(part, other, f"{path}[{position}]")
    else:
        are_floats = isinstance(expected, float) and isinstance(found, float)
        # A processor may fuse a multiply and an add, and sum in another order.
        if not (math.isclose(expected, found, rel_tol=1e-5) if are_floats else expected == found):
            is_failure = isinstance(found, str) and found.startswith("Traceback")
            yield f"{path}: {found}" if is_failure else f"{path}: expected {expected}, found {found}"


def check(release, subject, folder):
    if problems := list(differences(expected_of(release)[subject], observed(release, subject, folder), subject)):
        pytest.fail("\n".join(problems), pytrace=False)


@each_release
def test_pickled_values_load_and_work(release, tmp_path):
    needs.installed("distributed", "anabranch[dask]")
    check(release, "values", tmp_path)


@each_release
def test_pickled_functions_and_classes_are_the_public_ones(release, tmp_path):
    """Such a pickle names the module that defined its subject, which may be private."""
    needs.installed("distributed", "anabranch[dask]")
    check(release, "references", tmp_path)


@each_subject("modules")
def test_module_files_load_run_and_can_be_exported_again(release, subject, tmp_path):
    backend = subject.split()[-1]
    if backend == "cuda":
        needs.installed("cupy", "anabranch[cuda13]")
    else:
        needs.device(backend)
    check(release, subject, tmp_path)


@each_subject("program")
def test_programs_give_the_same_results(release, subject, tmp_path):
    check(release, subject, tmp_path)


@on_linux
@each_release
def test_plugins_are_found_and_each_hook_and_extension_works(release, tmp_path):
    needs.program("cc", "gcc")
    check(release, "plugin", tmp_path)


@on_linux
@each_release
@pytest.mark.parametrize("backend", RULES)
def test_backends_pass_a_sample_of_the_conformance_suite(release, backend, tmp_path):
    needs.program("cc", "gcc")
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(release / "site")]))
    options = ["--device", backend, "--examples", "1", "--workers", "1", "--json", "report.json"]
    python("-m", "anabranch", "conformance", *options, *RULES[backend], folder=tmp_path, PYTHONPATH=path)
    (device,) = json.loads((tmp_path / "report.json").read_text("utf-8"))["devices"]
    passed = {rule["name"].partition("::")[0] for rule in device["rules"] if rule["outcome"] == "passed"}
    assert passed == set(RULES[backend])


def public_entries(path):
    """Maps each name of a `public_names.txt`, with its owner, to the rest of its line: its parameters or value."""
    entries, owner = {}, ""
    for line in path.read_text("utf-8").splitlines():
        name, rest = re.fullmatch(
            r"(.*?)(\(.*\)| = .*| -.*|)", line.replace("()", "", line.startswith("class"))
        ).groups()
        owner = owner if line.startswith(" ") else name
        entries[owner, name.strip()] = rest
    return entries


def parameters_of(signature):
    """The positional parameters in order, the default of each that has one, and the names of those that have none."""
    given = ast.parse(f"def f{signature}: ...").body[0].args
    positional = [each.arg for each in (*given.posonlyargs, *given.args)]
    pairs = [*zip(reversed(positional), reversed(given.defaults), strict=False)]
    pairs += zip((each.arg for each in given.kwonlyargs), given.kw_defaults, strict=True)
    defaults = {name: ast.unparse(default) for name, default in pairs if default}
    return positional, defaults, {*positional, *(each.arg for each in given.kwonlyargs)} - set(defaults)


def takes_the_same_calls(old, new):
    (old_positional, old_defaults, old_required), (positional, defaults, required) = map(parameters_of, (old, new))
    return (
        positional[: len(old_positional)] == old_positional
        and defaults.items() >= old_defaults.items()
        and required <= old_required <= required | set(defaults)
    )


@each_release
def test_public_names_have_only_grown(release):
    """test_public_names.py holds the library to the present list, which a script can write again."""
    present = public_entries(HERE / "public_names.txt")
    broken = []
    for key, old in public_entries(release / "public_names.txt").items():
        new = present.get(key)
        if new is None:
            broken.append((key, "is gone"))
        elif old == new or key[0] == "anabranch.spi.ir.VERSION":
            continue
        elif old.startswith("(") and not key[1].startswith("class"):
            broken += [] if takes_the_same_calls(old, new) else [(key, old, new)]
        elif not set(re.findall(r"[\w.-]+", old)) <= set(re.findall(r"[\w.-]+", new)):
            broken.append((key, old, new))
    assert broken == []
