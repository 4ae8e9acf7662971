"""Memory: each context's `pool` of buffers, the `lease` on one, and host memory that work uses in place.

An array's memory has three lifetimes. Its `Storage` (in `arrays`) lasts until the array is released, its `Lease` until
nobody can submit work on the memory or touch it from outside, and its `Allocation` (in `scheduling`) until that work
is done.
"""
