"""Finds CUDA and its GPUs.

`requirements` loads CuPy, NVRTC and NVIDIA's driver, `targets` describes each GPU or architecture, and `hints` says
what to install. Only `targets` imports CuPy when it is itself imported.
"""
