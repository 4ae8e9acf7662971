"""Packages of Debian, conda-forge and PyPI, put in a folder. Nothing is installed in the system, or needs root."""

import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]


def call(*command, **options):
    return subprocess.run([str(part) for part in command], check=True, **options)


def need(program, source):
    if shutil.which(program) is None:
        sys.exit(f"this needs {program}, {source}")


def is_installed(package):
    status = subprocess.run(["dpkg-query", "-Wf", "${db:Status-Status}", package], capture_output=True, text=True)
    return status.stdout == "installed"


def unpack_debian(folder, *packages, architecture=None):
    """Unpacks them with what they depend on. For the machine's own architecture, that leaves out what is installed."""
    need("apt-get", "and so Debian")
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        state = Path(scratch)
        for name in ("lists/partial", "archives/partial", "sources", "unpacked"):
            (state / name).mkdir(parents=True)
        # The distribution's own sources alone: others may lack the architecture.
        for sources in Path("/etc/apt/sources.list.d").glob(f"{platform.freedesktop_os_release()['ID']}.*"):
            shutil.copy(sources, state / "sources")
        settings = {
            "Dir::State::Lists": state / "lists",
            "Dir::Cache": state,
            "Dir::Etc::SourceParts": state / "sources",
            "APT::Sandbox::User": "root",
            "Debug::NoLocking": 1,
        }
        if architecture:
            (state / "status").touch()
            settings |= {
                "APT::Architecture": architecture,
                "APT::Architectures": architecture,
                "Dir::State::status": state / "status",
            }
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
        call(*apt, "update")
        call(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *packages)
        for archive in (state / "archives").glob("*.deb"):
            call("dpkg-deb", "--extract", archive, state / "unpacked")
        (state / "unpacked").rename(folder)
    return folder


def library_path(root):
    """Where the shared libraries of unpacked packages are, for `LD_LIBRARY_PATH`."""
    return ":".join(str(root / parent / f"{platform.machine()}-linux-gnu") for parent in ("usr/lib", "lib"))


def conda_environment(folder, *packages, system=None):
    need("micromamba", "which fetches packages of conda-forge")
    if not (folder / "conda-meta/history").exists():
        options = ["--platform", system] if system else []
        call(
            "micromamba", "create", "-qy", "-p", folder, "--override-channels", "-c", "conda-forge", *options, *packages
        )
    return folder


def install_project(site, version, tags, *others):
    """Fills a folder with the project and its dependencies, for a Python of that version and those wheel tags."""
    shutil.rmtree(site, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    with tempfile.TemporaryDirectory() as scratch:
        call(*pip, "wheel", "--no-deps", "--wheel-dir", scratch, PROJECT)
        (wheel,) = Path(scratch).iterdir()
        options = ["--target", site, "--only-binary", ":all:", "--python-version", version, "--no-warn-conflicts"]
        if version != "{}.{}".format(*sys.version_info):
            options.append("--no-compile")  # The bytecode would be for this Python.
        call(*pip, "install", *options, *(f"--platform={tag}" for tag in tags), f"{wheel}[conformance]", *others)
