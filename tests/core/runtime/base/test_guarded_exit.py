"""Wherever Ctrl-C strikes as a `with` block is entered or left, the block does not stay current."""

import contextlib
import inspect
import itertools
import sys

import pytest
from runtime_rig import increment, numbers

import anabranch as ab
from anabranch.errors import fallback_site

pytestmark = pytest.mark.usefixtures("cpu")

BLOCKS = {
    "device": lambda: ab.device("sim"),
    "context": lambda: ab.device("cpu").context,
    "current-context": lambda: ab.current_stream().context,
    "stream": ab.Stream,
    "flow": ab.flow,
    "scope": ab.scope,
}


def current_state():
    with contextlib.suppress(ab.OutsideFlowError):
        return ab.current_flow()
    return ab.current_stream(), ab.current_scope(), fallback_site.get()


def strike_at(number):
    """Python handles signals at the start of a function and after a native call."""
    countdown = itertools.count(number, -1)

    def profile(frame, event, _arg):
        # Python drops an interrupt that comes as it finalises a generator, or another library's object.
        is_ours = frame.f_globals.get("__name__", "").startswith("anabranch.") and frame.f_code.co_name != "<genexpr>"
        if event in ("call", "c_return") and is_ours and next(countdown) == 0:
            raise KeyboardInterrupt

    return profile


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("kind", BLOCKS)
def test_at_every_place(kind, fails):
    array, kept = numbers(), []
    increment[8](array)
    with ab.scope() as outer:
        before = current_state()
        for number in itertools.count():
            block, made = BLOCKS[kind](), None
            try:
                sys.setprofile(strike_at(number))
                with block:
                    made = ab.empty(1) if kind == "scope" else increment[8](array)
                    if fails:
                        raise LookupError
            except KeyboardInterrupt as interrupt:
                kept.append(interrupt)  # A prompt keeps the traceback too.
                assert current_state() == before
                assert made is None or made.scope is block
                continue
            except LookupError:
                pass
            finally:
                sys.setprofile(None)
            break
        assert current_state() == before
        assert ab.empty(1).scope is outer
    assert len(kept) > 5


def test_a_scope_whose_exit_never_starts_still_releases_its_arrays():
    def profile(frame, event, _arg):
        if frame.f_code.co_name == "__exit__":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), ab.scope():  # noqa: PT012
        array = ab.empty(1)
        sys.setprofile(profile)
    with pytest.raises(ab.ScopeError):
        array.numpy()


def test_looking_at_a_blocks_methods_does_not_end_it():
    stream = ab.Stream()
    members = inspect.getmembers(stream)
    with stream:
        del members
        assert hasattr(stream, "__exit__")
        assert ab.current_stream() is stream


def test_a_block_may_be_entered_and_left_by_hand():
    stream, before = ab.Stream(), ab.current_stream()
    assert hasattr(stream, "__exit__")
    stream.__enter__()
    with contextlib.ExitStack() as stack:
        assert stack.enter_context(ab.scope()) is ab.current_scope()
    assert ab.current_stream() is stream
    stream.__exit__(None, None, None)
    assert ab.current_stream() is before
