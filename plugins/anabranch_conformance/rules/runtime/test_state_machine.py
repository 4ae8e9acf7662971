"""Whatever the streams, work gives the result of running in the order in which it was submitted."""

from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from anabranch_conformance.support.state_machine import OrderingMachine


def test_any_program_matches_serial_numpy(device):
    run_state_machine_as_test(OrderingMachine, settings=settings(max_examples=2 * settings.default.max_examples))
