"""Fork, exit and Ctrl-C, each in a process of its own."""

import os
import signal
import subprocess

import needs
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
        ab.zeros(1, device="sim").device._state.backend.survives_fork = False
        if os.fork() == 0:
            print(["spawn" in each.reason for each in ab.backends() if each.name == "sim"], ab.ones(1).item())
            sys.exit()
        os.wait()
    """
    assert quietly(script) == ["[True]", "1.0"]


@needs_fork
@pytest.mark.parametrize(
    ("event", "module", "function"),
    [
        ("call", "anabranch.frontend", "<module>"),
        ("return", "anabranch.kernels.launcher", "<module>"),
        ("call", "pluggy", "<module>"),
        ("call", "anabranch.algorithms.sorting", "<module>"),
        ("return", "llvmlite.binding.ffi", "__enter__"),
        ("call", "__main__", "lazy"),
    ],
)
def test_a_child_works_whatever_another_thread_was_starting(event, module, function):
    result = python(f"""
        import faulthandler, functools, threading

        class Lazy:
            @functools.cached_property
            def lazy(self):
                return 1

        ab.errors.Lazy = Lazy

        def work():
            increment = ab.kernel_from_source("def increment(a):\\n    a[ab.index()] += 1")
            increment[1](a := np.zeros(1))
            return ab.algorithms.sum(a).item() + Lazy().lazy

        def pause(frame, event, _arg):
            if (event, frame.f_globals.get("__name__"), frame.f_code.co_name) == {(event, module, function)}:
                sys.setprofile(None)
                paused.set()
                forked.wait(0.5 if frame.f_code.co_name == "__enter__" else None)  # A fork waits to enter LLVM.

        paused, forked = threading.Event(), threading.Event()
        threading.Thread(target=lambda: (sys.setprofile(pause), work())).start()
        assert paused.wait({PATIENCE})
        if os.fork() == 0:
            faulthandler.dump_traceback_later({PATIENCE * 0.75}, exit=True)
            print(work(), flush=True)
            os._exit(0)
        forked.set()
        os.wait()
    """)
    assert (result.stdout, result.stderr) == ("2.0\n", "")


@needs_fork
def test_a_driver_that_another_thread_was_starting_is_not_started_again():
    script = """
        import threading
        from anabranch.runtime.discovery.device_state import find_backend

        backend, asking, forked = find_backend("opencl"), threading.Event(), threading.Event()
        backend.devices = lambda: (asking.set(), forked.wait(), [])[2]
        threading.Thread(target=ab.backends).start()
        asking.wait()
        if os.fork() == 0:
            forked.set()
            print(["spawn" in each.reason for each in ab.backends() if each.name == "opencl"], flush=True)
            os._exit(0)
        forked.set()
        os.wait()
    """
    assert quietly(script) == ["[True]"]


@needs_fork
def test_with_no_gpu_auto_starts_no_driver_and_a_child_may():
    needs.device("opencl")
    script = """
        from anabranch.runtime.discovery import gpus
        settings = dict(os.environ)
        for name in ("OCL_ICD_FILENAMES", "OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"):
            os.environ.pop(name, None)
        gpus.may_be_present = lambda: False
        print(ab.ones(1).device.backend in ("cpu", "cuda"), {"pyopencl", "wgpu"} & set(sys.modules), flush=True)
        if os.fork() == 0:
            os.environ.update(settings)
            print(ab.asarray(np.ones(1, np.int32), device="opencl").item())
            sys.exit()
        os.wait()
    """
    assert quietly(script, env={"ANABRANCH_DEVICE": "auto"}) == ["True", "set()", "1"]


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


ENDLESS = """
        import asyncio, atexit, signal, threading, time
        from anabranch.runtime.base import interrupts
        from anabranch.runtime.scheduling import tracker
        signal.signal(signal.SIGINT, signal.default_int_handler)
        interrupts.GRACE_SECONDS = 0.05

        @ab.kernel
        def forever(a):
            while a[0] >= 0:
                a[1] = (a[1] * 3 + 1) & 1023
                a[0] = a[a[1] & 1] & 1023

        def ctrl_c():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        def strike_the_next_wait():
            def profile(frame, event, _arg):
                if frame.f_back and frame.f_back.f_code is tracker.wait_for_mark.__wrapped__.__code__:
                    sys.setprofile(None)
                    ctrl_c()
            sys.setprofile(profile)

        async def waits():
            async with ab.scope() as scope:
                scope.spawn(a.numpy)
                asyncio.get_running_loop().call_soon(ctrl_c)
                await running

        a, host = ab.asarray(np.ones(1 << 18, np.int32)), np.ones(2, np.int32)
        forever[1](a)
        running = ab.Event().record()

        class Log:  # Not a real file: without the GIL, Python finalises the layers of one in any order.
            def __del__(self, write=os.write):
                write(1, b"flushed")

        log = Log()
"""

ENDINGS = {
    "waiting": ("strike_the_next_wait(); a.numpy()", -signal.SIGINT),
    "elsewhere": ("ab.copy(host, a[:2]).add_done_callback(print); ctrl_c(); time.sleep(60)", -signal.SIGINT),
    "at-exit": ("atexit.register(strike_the_next_wait)", 0),
    "caught": ("try: strike_the_next_wait(); ab.synchronize()\n        except KeyboardInterrupt: sys.exit(3)", 3),
    "in-a-scope": ("with ab.scope() as s: s.spawn(a.numpy); ctrl_c(); time.sleep(60)", -signal.SIGINT),
    "in-a-task": ("asyncio.run(waits())", -signal.SIGINT),
}


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
@pytest.mark.parametrize(
    ("spec", "ending"),
    [*(("cpu", ending) for ending in ENDINGS), *((spec, "elsewhere") for spec in ("sim", "opencl", "webgpu"))],
)
def test_one_ctrl_c_ends_a_process_whose_kernel_never_does(spec, ending):
    code, status = ENDINGS[ending]
    result = python(f"{ENDLESS}        {code}", env={"ANABRANCH_DEVICE": str(needs.device(spec))})
    assert (result.returncode, result.stdout) == (status, "flushed"), result.stderr
    assert result.stderr.endswith(f"anabranch: interrupted, with work on {needs.device(spec)} unfinished\n")


def test_after_a_ctrl_c_whose_work_has_ended_exit_finishes_later_work():
    script = """
        from anabranch.runtime.base import interrupts
        interrupts.GRACE_SECONDS = 0
        a = ab.zeros(4, ab.int64)
        try:
            with ab.scope():
                spin[4](a, 1000)
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            ab.synchronize()
        spin[4](a, 30_000_000)
        ab.Event().record().add_done_callback(lambda event: print(a.numpy().all()))
    """
    assert quietly(script) == ["True"]
