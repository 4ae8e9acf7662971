"""`anabranch devices`: lists the devices and the backends, as a table or as JSON."""

from __future__ import annotations

import dataclasses
import json
import warnings
from typing import Any

import click
from rich.table import Column

import anabranch as ab
from anabranch.cli import output
from anabranch.runtime.base import backend_errors
from anabranch.runtime.handles.devices import state_of


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for other programs to read.")
def devices(as_json: bool) -> None:
    """List the devices, and say why any backend is unavailable."""
    survey = _survey()
    if as_json:
        click.echo(json.dumps(survey, indent=2))
    else:
        _show(survey)


def _survey() -> dict[str, Any]:
    """The default device, every device and every backend, as `--json` prints them."""
    default: str | None
    problem: str | None = None
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # The survey says what was passed over.
            default = str(ab.current_device())
    except ab.Error as error:
        default, problem = None, backend_errors.summary(error)
    return {
        "default": default,
        "default_problem": problem,
        "devices": [
            {
                "device": str(device),
                "backend": device.backend,
                "index": device.index,
                "name": device.name,
                "kind": device.kind,
                "capabilities": sorted(device.capabilities),
                "limits": dataclasses.asdict(device.limits),
                "problem": state_of(device).problem,
            }
            for device in ab.devices()
        ],
        "backends": [
            {"name": backend.name, "available": backend.available, "reason": backend.reason}
            for backend in ab.backends()
        ],
    }


def _show(survey: dict[str, Any]) -> None:
    table = output.table(Column("Device", no_wrap=True), "Kind", "Name", "Capabilities")
    for device in survey["devices"]:
        table.add_row(device["device"], device["kind"], device["name"], " ".join(device["capabilities"]))
    output.console().print(table)
    click.echo()
    click.echo(f"Default: {survey['default'] or 'none, because ' + survey['default_problem']}")
    for device in survey["devices"]:
        if device["problem"]:
            click.echo(f"{device['device']} was passed over: {device['problem']}")
    for backend in survey["backends"]:
        if not backend["available"]:
            click.echo(f"{backend['name']} is unavailable: {backend['reason']}")
