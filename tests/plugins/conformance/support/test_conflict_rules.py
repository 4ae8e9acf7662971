"""The state machine can see a fault in each of the four rules that order work between streams."""

import pytest
from hypothesis import Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

import anabranch as ab
from anabranch.runtime.scheduling import hazards
from anabranch_conformance.support import state_machine

SWITCHED_OFF = {
    "read_after_write": lambda segment: (),
    "write_after_read": lambda segment: (),
    "write_after_write": lambda segment: (),
    "reuse_of_freed_memory": lambda accesses: hazards.AccessMap(),
}


class MismatchSeen(BaseException):
    """Hypothesis lets this through at once, where it would replay an ordinary failure."""


@pytest.fixture
def run_machine(monkeypatch):
    assert_holds = state_machine.assert_holds

    def stop_at_a_mismatch(found, expected):
        try:
            assert_holds(found, expected)
        except AssertionError:
            raise MismatchSeen from None

    def run():
        with ab.device("sim"):
            run_state_machine_as_test(
                seed(0)(lambda: state_machine.OrderingMachine()),
                settings=settings(max_examples=50, phases=[Phase.generate]),
            )

    monkeypatch.setattr(state_machine, "assert_holds", stop_at_a_mismatch)
    # Otherwise sim would refuse to free memory that is in use, before a wrong value could show.
    monkeypatch.setattr(ab.Context, "trim", lambda self: None)
    monkeypatch.setattr(ab.Context, "close", ab.Context.synchronize)
    return run


def test_the_same_sequences_pass_with_every_rule_on(run_machine):
    run_machine()


@pytest.mark.parametrize("rule", SWITCHED_OFF)
def test_the_state_machine_fails_without(rule, run_machine, monkeypatch):
    monkeypatch.setattr(hazards, rule, SWITCHED_OFF[rule])
    with pytest.raises(MismatchSeen):
        run_machine()
