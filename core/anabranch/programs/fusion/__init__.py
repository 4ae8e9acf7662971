"""Fusion: rewrites a program so that it moves less memory, and nothing can tell. `pipeline.py` lists the passes."""
