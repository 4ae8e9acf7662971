"""Choosing the fastest of the configurations of a kernel."""
