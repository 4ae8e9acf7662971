"""Searches for generated programs that go wrong when a rule of the fuser is switched off, and records their seeds.

python tests/fuzzing/fusion_rules.py [--count N] [RULE...]

With no names it checks the recorded seeds, and searches again for each rule whose seeds no longer catch it.
"""

import argparse
import collections
import contextlib
import importlib
import itertools
import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import anabranch as ab
import anabranch.programs
from anabranch.programs.fusion import memo, rules
from anabranch.transforms import splicing, summaries
from anabranch_conformance import programs
from anabranch_conformance.comparing import DisagreementError

SEEDS = Path(__file__).with_name("fusion_rules.json")
MOST_LINES = 45
"""The length of the longest program that is tried, so that the recorded ones are quick to check."""
LOOK_FOR = {
    "after-findings": ("sim", r"skip_an_item|race|miss_a_corner|past_the_end"),
    "atomics-in-memory": ("cpu", r"add_atomically"),
    "earlier-contents": ("cpu", ""),
    "foreign-overlap": ("cpu", r"from_dlpack\(h"),
    "inputs-unchanged": ("cpu", ""),
    "left-for-one-run": ("cpu", r"copy\(\)\n.*held[\s\S]*times"),
    "loads-first": ("sim", r"load_after_a_store"),
    "math-mode": ("cpu", r"under_default_maths"),
    "narrowing-stores": ("sim", r"empty.*(int8|int16)"),
    "one-dtype": ("cpu", r"\.view\("),
    "own-grid": ("sim", r"(trap|clock|the_end|too_many).*\n.*reshape"),
    "print-order": ("sim", r"(show|announce)[\s\S]*show_and_store"),
    "tile-atomics": ("cpu", r"take_tickets"),
}
"""Where few programs need a rule: the device to search, and what a program must have in order to be worth trying.

Any other rule is looked for in every program: on cpu if it is one of tiling, and else on sim, which compiles least.
"""


def footprints_as_if_unchecked(summary, footprints=summaries.Summary._footprints):
    with mock.patch.object(summary, "has_checks", False):
        return footprints(summary)


MUTANTS = {
    "narrowing-stores": (splicing._Body, "_as_stored", lambda body, store: body.get(store.value)),
    "going-on-after-faults": (splicing._Splicer, "_going_on_after_faults", lambda splicer, body, piece: body),
    "stores-that-faults-skip": (summaries.Summary, "_footprints", footprints_as_if_unchecked),
}
"""The conditions that lie in a layer below the rules, each with the method that goes without it."""


def all_rules():
    for module in pkgutil.walk_packages(anabranch.programs.__path__, "anabranch.programs."):
        importlib.import_module(module.name)
    return sorted([*rules.RULES, *MUTANTS])


def recorded():
    """For each rule, the device and the seed of each program that needs it."""
    return json.loads(SEEDS.read_text())


def rules_that_refuse(script):
    """Checks a script with every rule on, and returns those that stood in the way of some rewrite."""
    refusing = set(MUTANTS)

    def holds(rule, condition):
        if not condition:
            refusing.add(rule.name)
        return bool(condition)

    with mock.patch.object(rules.Rule, "holds", holds):
        programs.check(script)
    return refusing


@contextlib.contextmanager
def without(name):
    if name not in MUTANTS:
        with mock.patch.object(rules, "switched_off", {name}):
            yield
        return
    with mock.patch.object(*MUTANTS[name]), mock.patch.object(memo, "_known", collections.ChainMap()):
        yield


def symptom_without(rule, script):
    """What a user would see go wrong without a rule, or None. An error of the fuser's own is not counted."""
    try:
        with without(rule):
            programs.check(script)
    except DisagreementError as error:
        return None if error.__cause__ else error.symptom
    return None


def look_for(name):
    return LOOK_FOR.get(name, ("cpu" if name.startswith("tile-") else "sim", ""))


def is_worth_trying(script, name):
    return script.source.count("\n") <= MOST_LINES and re.search(look_for(name)[1], script.source)


def work(jobs, wanted):
    """Tries each program without each of its rules that still wants seeds, and reports each try on a line."""
    for position, (device, seed, names) in enumerate(jobs):
        if not (names := [name for name in names if wanted[name]]):
            continue
        with ab.device(device) as current:
            script = programs.generate(seed, current.capabilities)
            if not (names := [name for name in names if is_worth_trying(script, name)]):
                continue
            try:
                refusing = rules_that_refuse(script)
            except DisagreementError as error:
                print(f"Seed {seed} fails on {device} with every rule on: {error.symptom}", file=sys.stderr)
                continue
            for name in sorted(refusing.intersection(names)):
                print(json.dumps([position, name, "a crash"]), flush=True)
                symptom = symptom_without(name, script)
                print(json.dumps([position, name, symptom]), flush=True)
                wanted[name] -= bool(symptom)


def catch(jobs, wanted):
    """Returns, for each rule, the device, the seed and the symptom of up to as many programs as are `wanted`.

    A job is a device, a seed and the rules to try. They run in another process, which a missing rule may corrupt.
    """
    found = collections.defaultdict(list)
    while jobs:
        left = {name: count - len(found[name]) for name, count in wanted.items()}
        command = [sys.executable, __file__, "--work"]
        done = subprocess.run(command, input=json.dumps([jobs, left]), stdout=subprocess.PIPE, text=True)
        tries = {(position, name): symptom for position, name, symptom in map(json.loads, done.stdout.splitlines())}
        for (position, name), symptom in tries.items():
            found[name] += [(*jobs[position][:2], symptom)] * bool(symptom)
        if done.returncode and not tries:
            raise RuntimeError("the worker failed with every rule on")
        jobs = jobs[max(position for position, _ in tries) + 1 :] if done.returncode else []
    return found


def jobs_for(seeds):
    return [(device, seed, [name]) for name, each in seeds.items() for device, seed in each]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="RULE")
    parser.add_argument("--count", type=int, default=10_000, help="the most programs to try on each device")
    parser.add_argument("--seeds", type=int, default=1, help="how many to keep for a rule; the test needs one to hold")
    parser.add_argument("--work", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        return work(*json.load(sys.stdin))
    known = all_rules()
    names, seeds = options.names or known, {name: each for name, each in recorded().items() if name in known}
    jobs = jobs_for({name: seeds.get(name, ()) for name in names})
    for device, seed in itertools.product(("sim", "cpu"), range(options.count)):
        untried = (name for name in names if [device, seed] not in seeds.get(name, ()))
        jobs.append((device, seed, [name for name in untried if look_for(name)[0] == device]))
    found = catch(jobs, dict.fromkeys(names, options.seeds))
    for name in names:
        seeds[name] = [each[:2] for each in found[name]]
        print(f"{name}: {', '.join(f'{symptom} on {device}' for device, _, symptom in found[name]) or 'NOT CAUGHT'}")
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(seeds[name])}" for name in sorted(seeds))
    SEEDS.write_text(f"{{\n{lines}\n}}\n")
    return int(not all(found[name] for name in names))


if __name__ == "__main__":
    raise SystemExit(main())
