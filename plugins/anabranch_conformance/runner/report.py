"""The report of a run, as data for JSON."""

from __future__ import annotations

from collections import Counter
from typing import Any

import anabranch as ab
from anabranch.spi import CAPABILITIES
from anabranch_conformance.runner.areas import AREAS
from anabranch_conformance.runner.results import FAILURES, Ledger, Result

FORMAT = 1
_SOUND = ("passed", "skipped")


def build(ledger: Ledger, seed: int, examples: int) -> dict[str, Any]:
    by_spec: dict[str, list[Result]] = {}
    for result in ledger.results.values():
        by_spec.setdefault(result.rule.spec, []).append(result)
    devices = [_device(ledger, spec, results) for spec, results in by_spec.items()]
    return {
        "format": FORMAT,
        "anabranch": ab.__version__,
        "seed": seed,
        "examples": examples,
        "whole_suite": ledger.is_whole,
        "conforms": bool(devices) and all(device["conforms"] for device in devices),
        "problems": ledger.problems,
        "devices": devices,
    }


def _device(ledger: Ledger, spec: str, results: list[Result]) -> dict[str, Any]:
    description = ledger.devices.get(spec, {"device": spec, "capabilities": []})
    areas = {area: [result for result in results if result.rule.area is area] for area in AREAS}
    return {
        **description,
        "conforms": ledger.is_whole and not ledger.problems and all(result.outcome in _SOUND for result in results),
        "counts": _counts(results),
        "capabilities": {
            name: _standing(name, results) if name in description["capabilities"] else "absent"
            for name in sorted(CAPABILITIES)
            if spec in ledger.devices
        },
        "areas": [
            {"name": area.name, "counts": _counts(members), "seconds": round(sum(each.seconds for each in members), 3)}
            for area, members in areas.items()
            if members
        ],
        "rules": [
            {
                "name": result.rule.name,
                "area": result.rule.area.name,
                "outcome": result.outcome,
                "message": result.message,
                "seconds": round(result.seconds, 3),
            }
            for result in results
        ],
    }


def _counts(results: list[Result]) -> dict[str, int]:
    return dict(Counter(result.outcome for result in results))


def _standing(capability: str, results: list[Result]) -> str:
    outcomes = {result.outcome for result in results if capability in result.capabilities}
    return "failed" if outcomes & {*FAILURES, "known"} else "passed" if "passed" in outcomes else "untested"
