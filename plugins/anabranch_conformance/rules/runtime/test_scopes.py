"""Scopes own a stream, the arrays made inside them, and their child tasks."""

import asyncio
import collections
import contextvars
import dataclasses
import gc
import sys
import threading
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")

TIMEOUT = 60


@ab.kernel
def add(x, y, out):
    i = ab.index()
    out[i] = x[i] + y[i]


def numbers(value=1):
    return ab.full(8, value, ab.int32)


def added(x, y):
    out = ab.empty_like(x)
    add[x.size](x, y, out)
    return out


def overrun():
    out = numbers()
    add[9](numbers(), numbers(), out)
    return out


def values(array):
    return set(array.numpy().tolist())


def is_released(array):
    try:
        array.numpy()
    except ab.ScopeError:
        return True
    return False


def fail(message):
    raise ValueError(message)


def this_line():
    return sys._getframe(1).f_lineno


class Pair(NamedTuple):
    first: object
    second: object


@dataclasses.dataclass(frozen=True)
class Box:
    content: object


class Holder:
    def __init__(self, held):
        self.held = held

    def __anabranch_send__(self, scope):
        return Holder(ab.send(self.held, scope))


def nest(array):
    return [{"key": (Pair(1, Box(Holder(collections.defaultdict(list, deep=array)))), None)}]


def unnest(structure):
    return structure[0]["key"][0].second.content.held["deep"]


def test_a_scope_is_current_inside_its_block_and_only_there(device):
    before = ab.current_stream()
    assert ab.current_scope() is None
    with ab.scope() as outer:
        with ab.scope(device) as inner:
            assert ab.current_scope() is inner
            assert (inner.parent, outer.parent) == (outer, None)
            assert ab.current_stream().id == inner.stream.id
        assert ab.current_scope() is outer
        assert ab.current_stream().id == outer.stream.id
    assert len({before.id, outer.stream.id, inner.stream.id}) == 3
    assert ab.current_scope() is None
    assert ab.current_stream().id == before.id


def test_a_scope_releases_its_own_arrays_and_no_others(device):
    outside = numbers(2)
    with ab.Context(device) as context:
        with ab.scope() as scope:
            made = numbers()
            view, outside_view = made[::2], outside[::2]
            assert (made.scope, view.scope, outside_view.scope) == (scope, scope, None)
        assert context.memory().in_use == 0
    assert is_released(made)
    assert is_released(view)
    assert values(outside_view) == {2}


def test_a_released_array_shows_where_it_was_made_and_released():
    with ab.scope():
        array, made = ab.zeros(8, ab.int32), this_line()
    with pytest.raises(ab.ScopeError) as caught:
        add[8](array, array, array)
    assert caught.value.location.lineno == made + 2
    assert f"line {made}" in str(caught.value)
    assert f"line {made - 1}" in str(caught.value)


def test_a_scope_holds_its_arrays_weakly(device):
    with ab.Context(device) as context, ab.scope():
        numbers()
        context.synchronize()
        assert context.memory().in_use == 0


def test_the_device_is_done_when_a_scope_ends():
    with ab.scope() as scope:
        added(numbers(), numbers())
        child = scope.spawn(lambda: (added(numbers(), numbers()), ab.current_stream())[1])
    assert scope.stream.done
    assert child.result().done


def test_a_fault_is_raised_when_the_scope_ends():
    with pytest.raises(ab.KernelError), ab.scope():
        out = overrun()
    assert is_released(out)
    assert values(added(numbers(), numbers())) == {2}


def test_a_scope_serves_for_one_block():
    scope = ab.scope()
    with pytest.raises(ab.ScopeError):
        scope.spawn(numbers)
    with scope, pytest.raises(ab.ScopeError), scope:
        pass
    array = numbers()
    for misuse in (scope.__enter__, lambda: scope.spawn(numbers), lambda: scope.keep(1), lambda: ab.send(array, scope)):
        with pytest.raises(ab.ScopeError) as caught:
            misuse()
        assert caught.value.location.filename == __file__
    assert array.scope is None
    assert ab.current_scope() is None


def test_an_inherited_scope_that_has_ended_counts_as_its_nearest_open_ancestor():
    def look():
        return ab.current_scope(), numbers().scope, ab.current_stream().id

    with ab.scope() as outer:
        with ab.scope():
            inherited = contextvars.copy_context()
        assert inherited.run(look) == (outer, outer, outer.stream.id)
    assert inherited.run(look) == (None, None, ab.current_stream().id)


def test_keep_moves_only_what_the_scope_owns():
    with ab.scope() as top:
        theirs = numbers(5)
        with ab.scope() as middle:
            with ab.scope() as inner:
                kept, dropped = numbers(7), numbers()
                inner.keep((nest(kept[2:]), nest(theirs)))
            assert (kept.scope, theirs.scope) == (middle, top)
            assert values(kept) == {7}
            assert is_released(dropped)
        assert is_released(kept)
        assert top.keep(theirs) is theirs
    assert theirs.scope is None
    assert values(theirs) == {5}


def test_send_within_a_context_returns_the_same_arrays():
    host, other = np.arange(3), object()
    with ab.scope() as outer:
        with ab.scope():
            array = numbers(3)
            sent = ab.send([nest(array), host, other, 2.5, "text", None], outer)
        assert unnest(sent[0]) is array
        assert sent[1] is host
        assert sent[2:] == [other, 2.5, "text", None]
        assert array.scope is outer
        ab.send(array, None)
    assert values(array) == {3}


def test_send_to_another_context_copies(device):
    array = numbers(4)
    original = [nest(array), array]
    context = ab.Context(device)
    with ab.scope(context) as scope:
        structure, copy = ab.send(original, scope)
        assert (copy.context, copy.scope) == (context, scope)
        assert values(copy) == values(unnest(structure)) == {4}
        assert unnest(structure).context is context
        assert structure[0]["key"][0].second.content.held.default_factory is list
        first, second = ab.send((array, array), scope)
        assert first is second
    assert is_released(copy)
    assert unnest(original[0]) is original[1] is array
    assert values(array) == {4}


def test_send_goes_through_a_structure_that_contains_itself():
    with ab.scope():
        cycle = [numbers(6)]
        cycle.append(cycle)
        assert ab.send(cycle, None) is cycle
    assert values(cycle[0]) == {6}


def test_a_send_that_fails_moves_nothing(device):
    sound, released = numbers(), numbers()
    released.release()
    with ab.scope() as scope:
        with pytest.raises(ab.ScopeError):
            ab.send([sound, released], scope)
        with pytest.raises(ab.ScopeError):
            ab.send(sound, device)
    assert values(sound) == {1}


def test_children_run_on_other_threads_and_streams_and_hand_back_their_results():
    def work(x, *, times):
        scratch = added(x, numbers(times))
        return added(scratch, x), ab.current_scope(), threading.get_ident()

    x = numbers(10)
    with ab.scope() as scope:
        tasks = [scope.spawn(work, x, times=times) for times in (1, 2)]
        (left, first, thread), (right, second, _) = (task.result(TIMEOUT) for task in tasks)
        assert left.scope is right.scope is first.parent is second.parent is scope
        assert len({scope.stream.id, first.stream.id, second.stream.id}) == 3
        assert thread != threading.get_ident()
        total = scope.keep(added(left, right))
    assert values(total) == {43}
    assert is_released(left)


def test_a_childs_other_arrays_are_released_when_it_returns():
    leaked = []
    with ab.scope() as scope:
        scope.spawn(lambda: leaked.append(numbers())).result()
        assert is_released(leaked[0])


def test_a_child_sees_the_context_variables_of_its_spawner():
    variable = contextvars.ContextVar("variable")
    variable.set("mine")
    with ab.scope() as scope:
        assert scope.spawn(variable.get).result() == "mine"


def test_a_result_can_time_out_and_be_asked_for_again():
    gate = threading.Event()
    with ab.scope() as scope:
        task = scope.spawn(gate.wait, TIMEOUT)
        with pytest.raises(TimeoutError):
            task.result(timeout=0.01)
        gate.set()
        assert task.result() is True


def test_nested_spawns_never_deadlock():
    def count(fan_out):
        if not fan_out:
            return 1
        children = [ab.current_scope().spawn(count, fan_out[1:]) for _ in range(fan_out[0])]
        return sum(child.result(TIMEOUT) for child in children)

    with ab.scope():
        assert count([100, 2, 2]) == 400
        assert count([1] * 100) == 1


def test_children_that_a_child_spawns_while_the_scope_ends_are_joined():
    ran = []

    def relay(remaining):
        ran.append(remaining)
        if remaining:
            scope.spawn(relay, remaining - 1)

    with ab.scope() as scope:
        scope.spawn(relay, 20)
    assert len(ran) == 21


def test_failures_that_nobody_collected_are_raised_as_a_group():
    def body():
        with ab.scope() as scope:
            for message in ("one", "two"):
                scope.spawn(fail, message)
            with pytest.raises(ValueError, match="collected"):
                scope.spawn(fail, "collected").result()

    with pytest.raises(ExceptionGroup) as caught:
        body()
    assert sorted(map(str, caught.value.exceptions)) == ["one", "two"]


def test_a_childs_fault_is_raised_once():
    with pytest.raises(ExceptionGroup) as caught, ab.scope() as scope:
        scope.spawn(overrun).result()
    assert [type(error).__name__ for error in caught.value.exceptions] == ["KernelError"]
    with ab.scope() as scope:
        out = scope.spawn(overrun).result()
        with pytest.raises(ab.KernelError):
            out.numpy()


def test_a_failing_body_joins_running_threads_and_goes_on_unwrapped():
    started, failing, finished = threading.Event(), threading.Event(), []

    def child():
        started.set()
        failing.wait(TIMEOUT)
        finished.append(values(added(array, array)))
        fail("the child")

    def body():
        nonlocal array
        with ab.scope() as scope:
            array = numbers()
            scope.spawn(child)
            overrun()
            started.wait(TIMEOUT)
            failing.set()
            raise KeyError("the body")

    array = None
    with pytest.raises(KeyError) as caught:
        body()
    assert finished == [{2}]
    assert "ValueError: the child" in "".join(caught.value.__notes__)
    assert "KernelError" in "".join(caught.value.__notes__)
    assert is_released(array)
    assert ab.current_scope() is None


def test_what_cannot_be_spawned_is_refused():
    async def coroutine():
        pass

    with ab.scope() as scope:
        with pytest.raises(ab.ScopeError, match="async with"):
            scope.spawn(coroutine)
        with pytest.raises(ab.ScopeError, match="function"):
            scope.spawn(3)
        with pytest.raises(ab.ScopeError, match="coroutine"):
            scope.spawn(lambda: coroutine()).result()


def test_an_error_in_a_child_with_no_frame_of_the_users_points_at_the_spawn():
    with ab.scope() as scope:
        task, line = scope.spawn(add[8], 1), this_line()
        with pytest.raises(ab.LaunchError) as caught:
            task.result()
    assert (caught.value.location.filename, caught.value.location.lineno) == (__file__, line)


def test_scopes_are_refused_inside_a_flow():
    with ab.scope() as scope:
        array, task = numbers(), scope.spawn(int)
        misuses = (ab.scope().__enter__, task.result, lambda: scope.spawn(int), lambda: scope.keep(array))
        with ab.flow():
            for misuse in misuses:
                with pytest.raises(ab.FlowError):
                    misuse()


def test_a_long_lived_scope_forgets_its_finished_children():
    with ab.scope() as scope:
        children = [scope.spawn(lambda: weakref.ref(ab.current_scope())).result() for _ in range(200)]
        gc.collect()
        assert sum(child() is not None for child in children) <= 2


def test_coroutines_and_threads_are_children_of_an_async_scope():
    async def double(x):
        await asyncio.sleep(0)
        return added(x, x), ab.current_scope().parent

    async def main():
        async with ab.scope() as scope:
            first, second = scope.spawn(double, numbers(2)), scope.spawn(added, numbers(3), numbers(4))
            with pytest.raises(ab.ScopeError, match="await"):
                first.result()
            (left, parent), right = await asyncio.gather(first, second)
            assert parent is left.scope is right.scope is scope
            total = scope.keep(added(left, right))
        assert is_released(left)
        return total

    assert values(asyncio.run(main())) == {11}


def test_the_end_of_an_async_scope_does_not_block_the_loop():
    gate = threading.Event()

    async def main():
        async with ab.scope() as scope:
            task = scope.spawn(gate.wait, TIMEOUT)
            asyncio.get_running_loop().call_soon(gate.set)
        return task.result()

    assert asyncio.run(main()) is True


def test_an_async_scope_raises_faults_and_failures():
    async def failing():
        fail("the child")

    async def main(body):
        async with ab.scope() as scope:
            body(scope)

    with pytest.raises(ab.KernelError):
        asyncio.run(main(lambda scope: overrun()))
    with pytest.raises(ExceptionGroup) as caught:
        asyncio.run(main(lambda scope: scope.spawn(failing)))
    assert list(map(str, caught.value.exceptions)) == ["the child"]


@pytest.mark.parametrize("during", ["the body", "the join"])
def test_cancellation_cancels_coroutines_and_joins_threads(during):
    running, gate, log = threading.Event(), threading.Event(), []

    def thread():
        running.set()
        gate.wait(TIMEOUT)
        log.append("joined")

    async def coroutine(ready):
        try:
            await asyncio.to_thread(running.wait, TIMEOUT)
            ready.set()
            await asyncio.sleep(TIMEOUT)
        finally:
            await asyncio.sleep(0)  # Its clean-up is not cancelled again.
            log.append("cancelled")
            gate.set()

    async def parent(ready):
        async with ab.scope() as scope:
            log.append(numbers())
            scope.spawn(thread)
            scope.spawn(coroutine, ready)
            if during == "the body":
                await asyncio.sleep(TIMEOUT)

    async def main():
        ready = asyncio.Event()
        task = asyncio.create_task(parent(ready))
        await ready.wait()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(main())
    assert log[1:] == ["cancelled", "joined"]
    assert is_released(log[0])


def test_a_coroutine_that_has_not_started_never_runs_if_the_body_fails():
    ran, tasks = [], []

    async def child():
        ran.append(True)

    async def main():
        async with ab.scope() as scope:
            tasks.append(scope.spawn(child))
            raise KeyError

    with pytest.raises(KeyError):
        asyncio.run(main())
    assert not ran
    with pytest.raises(ab.ScopeError, match="cancelled"):
        tasks[0].result()


def test_giving_up_on_an_await_leaves_the_child_running():
    async def main():
        gate = asyncio.Event()
        async with ab.scope() as scope:
            task = scope.spawn(gate.wait)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(task, 0.01)
            gate.set()
            return await task

    assert asyncio.run(main()) is True


def test_concurrent_tasks_have_scopes_of_their_own():
    async def work(value):
        async with ab.scope() as scope:
            x = numbers(value)
            await asyncio.sleep(0)
            assert ab.current_scope() is scope
            return scope.keep(added(x, x))

    async def main():
        return await asyncio.gather(*map(work, range(10)))

    assert [values(array) for array in asyncio.run(main())] == [{2 * value} for value in range(10)]
