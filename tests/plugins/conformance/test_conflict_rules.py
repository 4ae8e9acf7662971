"""The state machine can see a fault in each of the four rules that order work between streams."""

import pytest
from hypothesis import Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

import anabranch as ab
from anabranch.runtime import ordering
from anabranch_conformance import state_machine

SWITCHED_OFF = {
    "read_after_write": lambda segment: (),
    "write_after_read": lambda segment: (),
    "write_after_write": lambda segment: (),
    "reuse_of_freed_memory": lambda accesses: ordering.AccessMap(),
}


class MismatchSeen(BaseException):
    """Hypothesis lets this through at once, where it would replay an ordinary failure."""


@pytest.mark.parametrize("rule", SWITCHED_OFF)
def test_the_state_machine_fails_on_sim_without(rule, monkeypatch):
    assert_holds = state_machine._assert_holds

    def stop_at_a_mismatch(found, expected):
        try:
            assert_holds(found, expected)
        except AssertionError:
            raise MismatchSeen from None

    monkeypatch.setattr(state_machine, "_assert_holds", stop_at_a_mismatch)
    monkeypatch.setattr(ordering, rule, SWITCHED_OFF[rule])
    with ab.device("sim"), pytest.raises(MismatchSeen):
        run_state_machine_as_test(
            seed(0)(lambda: state_machine.OrderingMachine()),
            settings=settings(max_examples=100, phases=[Phase.generate]),
        )
