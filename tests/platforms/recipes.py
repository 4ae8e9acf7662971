"""How to get a Python on each platform, from an x86-64 Debian machine.

A recipe takes a folder that it may fill, and gives the command that starts a Python which has the project.
"""

import compileall
import os
import shlex
import shutil
import subprocess
import sys

from packages import PROJECT, call, conda_environment, install_project, library_path, unpack_debian

_FOR_TESTS = ("cloudpickle", "ipython", "mpmath")


def windows(folder):
    """Windows CPython under Wine."""
    root = unpack_debian(folder / "wine", "wine", "wine64", "libwine", "libz-mingw-w64")
    programs = root / "usr/lib/wine"
    shutil.copy(programs / "wineserver64", programs / "wineserver")  # Debian's wrapper has /usr/lib/wine built in
    shutil.copy(root / "usr/x86_64-w64-mingw32/lib/zlib1.dll", root / "usr/lib/x86_64-linux-gnu/wine/x86_64-windows")
    home = conda_environment(folder / "python", "python=3.12", system="win-64")
    (home / "DLLs/_wmi.pyd").unlink(missing_ok=True)  # it calls propsys.VariantToString, which Wine 8 lacks
    # pip reads markers for the machine that it runs on, and so would leave colorama out.
    install_project(home / "Lib/site-packages", "3.12", ["win_amd64"], "colorama")
    start = _script(
        folder / "start",
        [programs / "wine64", home / "python.exe"],
        WINEPREFIX=folder / "prefix",
        WINEDEBUG="-all",
        WINESERVER=programs / "wineserver64",
        WINELOADER=programs / "wine64",
        # Microsoft's C runtime comes with the Python. NumPy needs its crealf, which Wine 8 lacks.
        WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe=",
        WINEPATH=f"Z:{home}/Library/bin",
        LD_LIBRARY_PATH=library_path(root),
    )
    subprocess.run([start, "-c", "pass"], input=b"", capture_output=True)  # makes the prefix
    return start


def aarch64(folder):
    """AArch64 Linux CPython under QEMU's user mode."""
    qemu = unpack_debian(folder / "qemu", "qemu-user-static") / "usr/bin/qemu-aarch64-static"
    root = unpack_debian(folder / "root", "python3", "libstdc++6", "zlib1g", architecture="arm64")
    python = (root / "usr/bin/python3").resolve()
    compileall.compile_dir(root / "usr/lib" / python.name, quiet=2)  # Emulated, it would take ten times as long.
    tags = [f"manylinux{glibc}_aarch64" for glibc in ("_2_28", "_2_27", "2014")]
    install_project(root / "usr/lib/python3/dist-packages", python.name.removeprefix("python"), tags)
    # With this script as `sys.executable`, child processes are emulated too.
    start = root / "start"
    return _script(start, [qemu, "-cpu", "neoverse-n1", "-L", root, "-0", start, python], PYTHONHOME=root / "usr")


def rusticl(folder):
    """Mesa's OpenCL on llvmpipe, posing as a GPU."""
    root = unpack_debian(folder / "mesa", "mesa-opencl-icd")
    vendors = folder / "vendors"
    vendors.mkdir(exist_ok=True)
    shutil.copy(root / "etc/OpenCL/vendors/rusticl.icd", vendors)
    # It has paths in /usr/lib built in, so the unpacked tree is laid over that, for this process alone.
    overlay = f'mount -t overlay overlay -o lowerdir={shlex.quote(f"{root}/usr/lib")}:/usr/lib /usr/lib && exec "$@"'
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return _script(
        folder / "start",
        ["unshare", "--mount", *as_root, "sh", "-c", overlay, "sh", sys.executable],
        LP_CL=1,
        RUSTICL_ENABLE="llvmpipe",
        RUSTICL_DEVICE_TYPE="gpu",
        OCL_ICD_VENDORS=vendors,
        LD_LIBRARY_PATH=library_path(root),
    )


def intel(folder):
    """Intel's OpenCL runtime for processors."""
    return _conda_python(folder, "python=3.14", "pyopencl", "intel-opencl-rt")


def pocl(folder):
    """The current PoCL, which compiles for each shape of group as it does outside the suite."""
    python = _conda_python(folder, "python=3.14", "pyopencl", "pocl-cpu")
    return _script(folder / "start", [python], POCL_WORK_GROUP_SPECIALIZATION=1)


def python314(folder):
    """CPython 3.14."""
    return _conda_python(folder, "python=3.14", from_pip=_FOR_TESTS)


def python314t(folder):
    """CPython 3.14 without the GIL, which no import may turn back on."""
    python = _conda_python(folder, "python-freethreading=3.14", from_pip=_FOR_TESTS)
    return _script(folder / "start", [python], PYTHON_GIL=0)


def _conda_python(folder, *packages, from_pip=()):
    python = conda_environment(folder / "python", "pip", *packages) / "bin/python"
    call(python, "-m", "pip", "--quiet", "install", f"{PROJECT}[conformance]", *from_pip)
    return python


def _script(path, command, **environment):
    words = ["env", *(f"{name}={value}" for name, value in environment.items()), *map(str, command)]
    path.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    path.chmod(0o755)
    return path
