"""Analyses: what can be known of a kernel, without changing it."""
