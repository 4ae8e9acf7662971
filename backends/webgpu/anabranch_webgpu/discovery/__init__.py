"""Finds wgpu's adapters.

`adapters` lists them, `targets` turns their features and limits into a `Target`, `priorities` ranks them, and `hints`
says what to install. Only `adapters` imports wgpu.
"""
