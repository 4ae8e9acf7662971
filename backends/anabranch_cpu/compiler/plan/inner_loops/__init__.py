"""Makes the iterations of a kernel's own loop the lanes, for items that run one by one.

- `choice.py` picks those loops, by the cost model, in the body that `lone_body.py` makes.
- `fission.py` splits a body of which only some loops gain, so that the rest can have the items as lanes.
- `vector_body.py` says whether a loop's iterations can be lanes, and makes their body. It has `reductions.py` for what
  the loop carries, and `dependences.py` for the memory that it writes.
- `builder.py` builds the loops.
"""
