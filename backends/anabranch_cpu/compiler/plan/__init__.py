"""Turns a kernel into a program for one thread: loops over items, each marked with the vectors that it runs in."""
