"""Rules for `ab.algorithms` and `ab.random`."""
