"""With this folder and its parent on PYTHONPATH, a process and all its children get the stand-in for a GPU."""

import cupy_stand_in

cupy_stand_in.install()
