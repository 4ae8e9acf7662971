"""The options of `anabranch conformance`."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path

import click

from anabranch.spi import pip_install
from anabranch_conformance.runner import defaults


def _writable(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """Refuses a path that cannot be written, so that the user hears of it before the run and not after."""
    if path is not None and not path.exists() and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise click.BadParameter(f"cannot write in the folder {click.format_filename(path.parent)}")
    return path


@click.command(context_settings={"show_default": True})
@click.argument("rules", nargs=-1)
@click.option("--device", "specs", multiple=True, metavar="NAME", help="May be repeated. [default: every device]")
@click.option("--seed", type=int, default=0, metavar="N", help="The seed of the generated tests.")
@click.option(
    "--examples",
    type=click.IntRange(1),
    default=defaults.EXAMPLES,
    metavar="N",
    help="How many cases each generated test tries.",
)
@click.option(
    "--json",
    "json_path",
    type=click.Path(dir_okay=False, writable=True, readable=False, path_type=Path),
    callback=_writable,
    help="Also write the whole report to this file.",
)
@click.option(
    "--known-failures", type=click.Path(exists=True, dir_okay=False), help="A list of rules that may fail, one a line."
)
@click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="N",
    help=f"How many processes run rules. [default: one for each core, up to {defaults.MOST_WORKERS}]",
)
@click.option(
    "--timeout",
    type=float,
    default=defaults.TIMEOUT_SECONDS,
    metavar="SECONDS",
    help="A rule that makes no progress for this long has hung. A basic rule gets a quarter of it.",
)
@click.option("-k", "keywords", metavar="EXPRESSION", help="Run only the rules whose names match, as in pytest.")
@click.option("-x", "--exitfirst", is_flag=True, help="Stop at the first failure that is not a known one.")
def conformance(
    rules: tuple[str, ...],
    specs: tuple[str, ...],
    seed: int,
    examples: int,
    json_path: Path | None,
    known_failures: str | None,
    workers: int | None,
    timeout: float,
    keywords: str | None,
    exitfirst: bool,
) -> None:
    """Check that a device keeps the library's rules.

    RULES are files, such as test_casts, or rules as the report prints them, such as test_casts::test_integers_wrap.
    The default is all.
    """
    if missing := [name for name in ("pytest", "hypothesis") if importlib.util.find_spec(name) is None]:
        raise click.ClickException(f"the suite needs {' and '.join(missing)}: {pip_install('anabranch[conformance]')}")
    from anabranch_conformance.runner import session

    chosen = {"--known-failures": known_failures, "--rule-workers": workers, "--rule-timeout": timeout}
    options = [f"{name}={value}" for name, value in chosen.items() if value is not None]
    options += [f"--device={spec}" for spec in specs] + (["-k", keywords] if keywords else [])
    options += ["-x"] if exitfirst else []
    raise SystemExit(session.run(rules, options, seed, examples, json_path))
