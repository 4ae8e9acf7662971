"""Finds OpenCL and its devices.

`importing` loads PyOpenCL, and `devices` lists and describes the devices, with `features` for their quirks.
`priorities` ranks them, and `hints` says what to install. Only `devices` imports PyOpenCL when it is itself imported.
"""
