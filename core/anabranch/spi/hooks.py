"""The hooks that a plugin in the entry-point group `anabranch` may implement."""

from __future__ import annotations

from collections.abc import Iterable

import pluggy

from anabranch.spi.driver import Backend

hookspec = pluggy.HookspecMarker("anabranch")
hookimpl = pluggy.HookimplMarker("anabranch")


@hookspec
def anabranch_backends() -> Iterable[Backend]:
    """The plugin's backends, whether or not they can be used on this machine."""
    return ()
