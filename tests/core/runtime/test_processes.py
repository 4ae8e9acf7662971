"""Fork, exit and Ctrl-C, each in a process of its own."""

import os
import signal
import subprocess

import pytest
from runtime_rig import PATIENCE, python

KERNELS = """
        @ab.kernel
        def spin(out, turns):
            x = 1
            for _ in range(turns):
                x = (x * 6364136223846793005 + 1) ^ (x >> 7)
            out[ab.index()] = x | 1

        @ab.kernel
        def increment(a):
            a[ab.index()] += 1
"""

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="the system cannot fork")


def quietly(script, **options):
    result = python(KERNELS + script, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


@needs_fork
@pytest.mark.parametrize("spec", ["cpu", "sim"])
def test_a_forked_child_starts_afresh_and_harms_nothing(spec):
    script = """
        import asyncio, gc
        async def wait(stream):
            await stream

        size = 1 << 18
        a, stream, event = ab.zeros(size, ab.int32), ab.Stream(), ab.Event()
        with ab.flow() as flow:
            increment[size](a)
        asyncio.run(wait(ab.current_stream()))
        flow.replay()
        if os.fork() == 0:
            for use in (a.numpy, lambda: increment[1](a), stream.synchronize, event.record, flow.replay, a.copy):
                try:
                    use()
                except ab.ContextError as error:
                    print(error.code)
            del a, stream, event, flow, use
            gc.collect()
            b = ab.ones(size, ab.int32)
            increment[size](b)
            asyncio.run(wait(ab.current_stream()))
            print(b.numpy().mean())
            sys.exit()
        print(os.wait()[1], a.numpy().mean())
    """
    assert quietly(script, env={"ANABRANCH_DEVICE": spec}) == [*["forked"] * 6, "2.0", "0", "2.0"]


@needs_fork
def test_a_driver_that_cannot_survive_a_fork_says_to_use_spawn():
    script = """
        ab.zeros(1, device="sim").device._backend.survives_fork = False
        if os.fork() == 0:
            print(["spawn" in each.reason for each in ab.backends() if each.name == "sim"], ab.ones(1).item())
            sys.exit()
        os.wait()
    """
    assert quietly(script) == ["[True]", "1.0"]


@pytest.mark.parametrize("spec", ["cpu", "sim"])
def test_exit_finishes_queued_work_and_prints_nothing(spec):
    script = """
        import threading

        class Careful:
            def __del__(self):
                self.stream.synchronize()
                self.array.release()

        def forever():
            while True:
                increment[1](other)

        a, other, stream, careful = ab.zeros(4, ab.int64), ab.zeros(1), ab.Stream(), Careful()
        careful.stream, careful.array = stream, ab.ones(3)
        increment[1](other)
        with stream, ab.flow() as flow:
            spin[4](a, 30_000_000 if a.device.backend == "cpu" else 300)
        event = stream.record()
        event.add_done_callback(lambda event: print(a.numpy().all()))
        threading.Thread(target=forever, daemon=True).start()
    """
    assert quietly(script, env={"ANABRANCH_DEVICE": spec}) == ["True"]


def test_exit_is_quiet_although_a_driver_refuses_to_close():
    """Ctrl-C can come between the making of a queue and the core's note of it, and sim then objects."""
    script = """
        lost = ab.device("sim").context._engine.driver.queue(ab.spi.QueueOptions())
        print("made")
    """
    assert quietly(script) == ["made"]


def test_exit_reports_only_the_faults_that_nobody_collected():
    result = python(
        KERNELS
        + """
        increment[4](ab.zeros(3))
        try:
            ab.synchronize()
        except IndexError:
            pass
        increment[6](ab.zeros(5, device=ab.Context()))
    """
    )
    assert result.returncode == 0
    assert result.stderr.count("KernelError") == 1
    assert "increment[6]" in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
@pytest.mark.parametrize("wait", ["ab.synchronize()", "a.numpy()", "ab.Event(blocking=True).fire()"])
def test_ctrl_c_interrupts_a_wait_while_the_kernel_still_runs(wait):
    script = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        a, b = ab.zeros(1, ab.int64), ab.zeros(1)
        increment[1](b)
        spin[1](a, 1 << 50)
        try:
            print("waiting", flush=True)
            {wait}
        except KeyboardInterrupt:
            with ab.Stream():
                c = ab.ones(1, device=ab.Context())
                increment[1](c)
                print(c.item(), ab.current_stream().done, flush=True)
        os._exit(0)
    """
    with python(KERNELS + script, background=True) as child:
        try:
            assert child.stdout.readline() == "waiting\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.2)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=PATIENCE)[0] == "2.0 True\n"
        finally:
            child.kill()
