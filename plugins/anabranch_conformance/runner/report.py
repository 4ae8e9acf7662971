"""The report of a run, as data for JSON."""

from __future__ import annotations

from collections import Counter
from typing import Any

import anabranch as ab
from anabranch.spi import CAPABILITIES
from anabranch_conformance.runner.areas import AREAS
from anabranch_conformance.runner.results import FAILURES, ResultCollector, RuleResult

FORMAT = 1
_CONFORMING = ("passed", "skipped")


def build(collector: ResultCollector, seed: int, examples: int) -> dict[str, Any]:
    """Returns the report, whose keys docs/conformance.md describes."""
    by_spec: dict[str, list[RuleResult]] = {}
    for result in collector.results.values():
        by_spec.setdefault(result.rule.spec, []).append(result)
    devices = [_device(collector, spec, results) for spec, results in by_spec.items()]
    return {
        "format": FORMAT,
        "anabranch": ab.__version__,
        "seed": seed,
        "examples": examples,
        "whole_suite": collector.is_whole,
        "conforms": bool(devices) and all(device["conforms"] for device in devices),
        "problems": collector.problems,
        "devices": devices,
    }


def _device(collector: ResultCollector, spec: str, results: list[RuleResult]) -> dict[str, Any]:
    description = collector.devices.get(spec, {"device": spec, "capabilities": []})
    areas = {area: [result for result in results if result.rule.area is area] for area in AREAS}
    return {
        **description,
        "conforms": collector.is_whole
        and not collector.problems
        and all(result.outcome in _CONFORMING for result in results),
        "counts": _counts(results),
        "capabilities": {
            name: _capability_status(name, results) if name in description["capabilities"] else "absent"
            for name in sorted(CAPABILITIES)
            if spec in collector.devices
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


def _counts(results: list[RuleResult]) -> dict[str, int]:
    return dict(Counter(result.outcome for result in results))


def _capability_status(capability: str, results: list[RuleResult]) -> str:
    """Returns "failed", "passed" or "untested", from the rules that relied on a capability."""
    outcomes = {result.outcome for result in results if capability in result.capabilities}
    return "failed" if outcomes & {*FAILURES, "known"} else "passed" if "passed" in outcomes else "untested"
