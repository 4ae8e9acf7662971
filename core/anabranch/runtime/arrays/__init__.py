"""Arrays, and all that makes, fills, copies and shares them.

An `Array` (`array`) is the user's handle on a `View` (`views`): a dtype and a layout over `Storage`, which a scope may
own (`ownership`). `transfers`, `importing` and `exporting` work on views, and `creation` has the public functions.
"""

from anabranch.runtime.arrays.array import Array, _unpickle

__all__ = ["Array", "_unpickle"]
