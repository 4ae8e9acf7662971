"""What a test needs of the machine. Without it the test is skipped, with a hint; but where `CI` is set, it fails."""

import importlib
import importlib.util
import os
import shutil

import pytest

import anabranch as ab


def is_ci():
    return os.environ.get("CI", "").strip().lower() not in ("", "0", "false", "no", "off")


def that(is_present, reason):
    """`reason` says what is missing, and how to install it. It may be called as a test module is imported."""
    __tracebackhide__ = True
    if is_present:
        return
    if is_ci():
        pytest.fail(f"CI is set, and {reason}", pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def program(name, package=None):
    """The path of a program. `package` is Debian's, if that has another name."""
    path = shutil.which(name)
    that(path, f"{name} is not installed (on Debian: apt-get install {package or name})")
    return path


def installed(name, requirement=None):
    """A Python package that only another process will import. `requirement` is pip's, if that has another name."""
    that(importlib.util.find_spec(name), f"{name} is not installed (pip install '{requirement or name}')")


def module(name, requirement=None):
    installed(name, requirement)
    return importlib.import_module(name)


def device(spec):
    try:
        return ab.device(spec)
    except ab.BackendUnavailableError as error:
        reason = "; ".join(filter(None, (error.message, error.hint)))
    return that(False, reason)
