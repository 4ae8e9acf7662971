"""Runs a command with Oclgrind and Mesa's software Vulkan at hand: `with_drivers.py FOLDER COMMAND...`.

On Debian and its kin, those that are not installed are unpacked in the folder. So is Debian's PoCL if there is no
OpenCL device: the one from PyPI cannot compile for recent processors, such as AMD's Zen 5. Elsewhere their tests skip.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from packages import is_installed, library_path, unpack_debian

PACKAGES = ("libvulkan1", "mesa-vulkan-drivers", "oclgrind")


def prepend(variable, value):
    os.environ[variable] = os.pathsep.join(filter(None, [str(value), os.environ.get(variable)]))


def has_opencl_device():
    probe = [sys.executable, "-c", "import anabranch; anabranch.device('opencl')"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def provide(folder, packages):
    root = unpack_debian(folder / "+".join(packages), *packages)
    prepend("PATH", root / "usr/bin")
    prepend("LD_LIBRARY_PATH", library_path(root))
    for manifest in root.glob("usr/share/vulkan/icd.d/lvp_*.json"):
        driver = json.loads(manifest.read_text())
        driver["ICD"]["library_path"] = Path(driver["ICD"]["library_path"]).name
        manifest.write_text(json.dumps(driver))
        prepend("VK_ADD_DRIVER_FILES", manifest)
    if "pocl-opencl-icd" in packages:
        os.environ["OCL_ICD_VENDORS"] = str(root / "etc/OpenCL/vendors")


if __name__ == "__main__":
    folder, *command = sys.argv[1:]
    wanted = PACKAGES if has_opencl_device() else (*PACKAGES, "pocl-opencl-icd")
    if shutil.which("apt-get") and (missing := [package for package in wanted if not is_installed(package)]):
        provide(Path(folder).resolve(), missing)
    os.execvp(command[0], command)
