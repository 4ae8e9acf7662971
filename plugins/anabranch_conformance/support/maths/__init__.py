"""Measuring the maths functions: where to try them, what they should give, and how far off a device is."""
