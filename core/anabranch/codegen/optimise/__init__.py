"""Optimisations: passes that make a kernel faster and change no result."""
