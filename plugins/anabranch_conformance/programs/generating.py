"""Generates a whole script: a body, and the runs of it as a flow or as a fused function."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Set

from anabranch_conformance.programs import operands, steps
from anabranch_conformance.programs.model import UnsoundError, analyse
from anabranch_conformance.programs.scripts import Script
from anabranch_conformance.programs.writing import Writer

_TRIES = 1000


def generate(seed: int, capabilities: Set[str], *, large: bool = False) -> Script:
    """Returns a sound script for a device with these capabilities.

    Most small ones run with low thresholds. A large one has the sizes at which the usual thresholds are passed.
    """
    for attempt in itertools.count(seed * _TRIES):
        w = Writer(attempt, capabilities, large)
        _write_body(w)
        held = _hold(w)
        lines = [*w.inputs, "", f"def body({', '.join(w.parameters)}):"]
        lines += [f"    {line}" for line in ("held = {}", *w.body, "return held")]
        lines += ["", *(_calls(w, held) if w.is_function else _replays(w, held)), _look(w), ""]
        script = Script("\n".join(lines), "low-thresholds" if not large and w.chance(0.9) else "")
        try:
            analyse(script)
        except (UnsoundError, ValueError):  # Only the first run of the body was tried as it was written.
            continue
        return script
    raise AssertionError


def _write_body(w: Writer) -> None:
    w.model.names["held"] = {}
    operands.new_input(w, w.shape, w.dtype())
    count = w.choice((2, 3, 3, 4, 4, 5, 6, 8, 12, 20))
    faulting = w.sample(range(count), w.choices((0, 1, 2), (14, 5, 1))[0])
    w.may_fault = bool(faulting)
    for position in range(count):
        step = functools.partial(steps.fault if position in faulting else steps.any_step, w)
        w.attempt(functools.partial(steps.retried, w, step))
    if any(line.startswith("clock") for line in w.inputs):
        w.line("tick[1](clock)")


def _hold(w: Writer) -> list[str]:
    """Ends the body by returning its last result and some others, whole or in a view. Returns their names."""
    share = w.choice((0, 0, 0, 0.15, 0.4))
    others = (name for name in w.arrays[:-1] if not name.startswith("a"))
    held = [*(name for name in others if w.chance(0.6 if name in w.unread else share)), w.arrays[-1]]
    for name in held:
        if not (w.chance(0.15) and w.attempt(lambda: w.line(f'held["{name}"] = {operands.any_view(w, name)}'))):  # noqa: B023
            w.line(f'held["{name}"] = {name}')
    return held


def _look(w: Writer) -> str:
    return f"look(aside={w.randrange(9)})" if w.chance(0.3) else "look()"


def _plain_inputs(w: Writer) -> dict[str, str]:
    """Returns the text of the shape and the dtype of each input that is a whole array of any contents."""
    found = (re.fullmatch(r"(a\d+) = ab.asarray\(data\(\d+, (.*\")\)\)", line) for line in w.inputs)
    return {each[1]: each[2] for each in found if each}


def _between_runs(w: Writer, runs: list[list[str]]) -> list[str]:
    """Returns the lines of the runs, with reads and changes of the inputs among them."""
    for trap, item in w.traps:
        first = w.randrange(len(runs))
        runs[first].insert(0, f"{trap}[{item}] = 1")
        if runs[first + 1 :] and w.chance(0.4):
            runs[first + 1].insert(0, f"{trap}[...] = 0")
    for run in runs[1:]:
        inputs = _plain_inputs(w).items()
        changes = [f"{name}[...] = data({w.randrange(100)}, {form})" for name, form in inputs if w.chance(0.4)]
        run[:0] = [*([_look(w)] if w.chance(0.6) else []), *changes]
    return [line for run in runs for line in run]


def _replays(w: Writer, held: list[str]) -> list[str]:
    runs_at_once = not w.at_first and w.chance(0.4)
    first = [f"with flow({'' if runs_at_once else 'run=False'}) as f:", f"    held = body({', '.join(w.parameters)})"]
    is_brief = len(w.body) < 8 and not w.large
    times = w.choices((1, 2, 3, 5, 19), (10, 4, 2, is_brief, is_brief), k=w.choice((1, 2, 2, 3)))
    runs = [[f"f.replay({f'times={count}' if count > 1 else ''})"] for count in times]
    if not w.may_fault and not any("show" in line or "announce" in line for line in w.body):
        runs = [[f"with ab.Stream(): {line}" if w.chance(0.1) else line] for (line,) in runs]
    name, last = w.choice(held), []
    array = w[f'held["{name}"]']
    match w.pick({"keep": 8, "drop": 1, "export": 1, "record": 1}):
        case "drop":
            w.choice(runs).insert(0, f'del held["{name}"]')
        case "export" if w.shares_host_memory and runs_at_once and not w.may_fault:
            runs[0].insert(0, f'held["{name}"] = np.from_dlpack(held["{name}"])')
        case "record":  # Only another flow holds it.
            first += [f'copied = ab.zeros({array.shape}, "{array.dtype}")', "with flow(run=False) as g:"]
            first += [f'    copied[...] = held.pop("{name}")']
            last = ["g.replay()"]
    return [*first, *w.at_first, *_between_runs(w, runs), *last]


def _calls(w: Writer, held: list[str]) -> list[str]:
    call = f"step({', '.join(w.parameters)})"
    inputs = {name: form for name, form in _plain_inputs(w).items() if name in w.parameters}
    results = {each: f'{w[each].shape}, "{w[each].dtype}"' for each in (f'held["{name}"]' for name in held)}
    runs = [[f"held = {call}"]]
    for number in range(w.choice((1, 1, 2, 3))):
        lines = [f"earlier{number} = held"] if w.chance(0.4) else []
        for name, form in inputs.items():
            alike = [other for other, its in (inputs | results).items() if its == form and other != name]
            new = f"ab.asarray(data({w.randrange(100)}, {form}))"
            shape, dtype = w[name].shape, w[name].dtype.name
            # The same layout at another offset, or another layout.
            views = [f"ab.asarray({w.host_data((2, *shape), dtype)})[1]", f"{name}[::-1]" if shape else name]
            if w.chance(0.6):
                lines.append(f"{name} = {w.choice([new, new, new, w.choice(views), *alike[-2:]])}")
        recorded = ["with flow() as f:", f"    held = {call}", f"f.replay(times={w.randint(1, 3)})"]
        runs.append(lines + (recorded if w.chance(0.1) else [f"held = {call}"]))
    if w.shares_host_memory and not w.may_fault and w.chance(0.2):
        hosts = [f"{name} = data({w.randrange(100)}, {form})" for name, form in inputs.items() if w.chance(0.8)]
        runs.append([*hosts, f"held = {call}", f"held = {call}"])
    return [f"step = {w.choice(('fuse(body)',) * 9 + ('fuse(fuse(body))',))}", *_between_runs(w, runs)]
