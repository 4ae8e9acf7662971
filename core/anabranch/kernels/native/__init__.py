"""Hand-written variants of a kernel."""
