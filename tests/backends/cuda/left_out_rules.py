"""The conformance rules that cannot run on the stand-in for CuPy, as expressions for pytest's -k."""

WAITS_FOR_EVER = "test_a_waiting_queue_goes_on_when_the_recorder_is_killed"
"""CUDA does not say what such a stream does. In the stand-in it waits for ever."""
