"""The algorithms, a module for each topic. Importing a module adds its kernels to the corpus.

A kernel is written as a user would write it, after the helpers and constants that it uses. Its inputs are valid, and no
two of its items race.

A kernel's name is a parameter of its rule, and the order of the modules is that of the rules. Its text, down to the
names of its variables, decides which mutant each seed gives.
"""

from anabranch_conformance.corpus.topics import (
    dynamic,
    graphs,
    groups,
    hashing,
    heaps,
    images,
    integers,
    lists,
    records,
    searching,
    signals,
    sorting,
    spatial,
    strings,
    totals,
    trees,
    union_find,
    vectors,
)

__all__ = [
    "dynamic",
    "graphs",
    "groups",
    "hashing",
    "heaps",
    "images",
    "integers",
    "lists",
    "records",
    "searching",
    "signals",
    "sorting",
    "spatial",
    "strings",
    "totals",
    "trees",
    "union_find",
    "vectors",
]
