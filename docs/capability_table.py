"""Rewrite the table of backends against capabilities in backends.md from reports of the conformance suite.

    anabranch conformance --device cpu --json cpu.json
    python docs/capability_table.py cpu.json sim.json ...

Each device in the reports becomes a column. Of two reports on one device, the later is used.
"""

import argparse
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

PAGE = Path(__file__).with_name("backends.md")
BEGIN, END = "<!-- begin capability table -->", "<!-- end capability table -->"
REPORT_FORMAT = 1
STANDINGS = {"passed": "yes", "absent": "no", "untested": "untested", "failed": "**failed**"}


class Column(NamedTuple):
    device: dict[str, Any]
    report: dict[str, Any]

    @property
    def verdict(self) -> str:
        if self.device["conforms"]:
            return "conforms"
        is_sound = not self.report["problems"] and self.device["counts"].keys() <= {"passed", "skipped"}
        return "only a part was run" if is_sound else "**does not conform**"

    @property
    def run(self) -> str:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in sorted(self.device["counts"].items()))
        return f"`--seed {self.report['seed']} --examples {self.report['examples']}`: {counts}"


def read_columns(paths: Iterable[Path]) -> list[Column]:
    columns = {}
    for path in paths:
        try:
            report = json.loads(path.read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            raise SystemExit(f"cannot read {path}: {error}") from None
        if not isinstance(report, dict) or report.get("format") != REPORT_FORMAT or not report.get("devices"):
            raise SystemExit(f"{path} is not a report of format {REPORT_FORMAT} from `anabranch conformance --json`")
        for device in report["devices"]:
            if not device["capabilities"]:
                raise SystemExit(f"{path}: no rule ran on {device['device']}")
            columns[device["device"], device["name"]] = Column(device, report)
    return list(columns.values())


def render(columns: Sequence[Column]) -> str:
    devices = [column.device for column in columns]
    labels = [f"`{device['device']}`" for device in devices]
    capabilities = sorted({name for device in devices for name in device["capabilities"]})
    rows = [
        [f"`{name}`", *(STANDINGS[device["capabilities"].get(name, "absent")] for device in devices)]
        for name in capabilities
    ]
    rows += [
        ["Items in a group", *(f"{device['limits']['group_size']:,}" for device in devices)],
        ["Shared bytes in a group", *(f"{device['limits']['shared_bytes']:,}" for device in devices)],
        ["The suite", *(column.verdict for column in columns)],
    ]
    runs = [[label, column.device["name"], column.run] for label, column in zip(labels, columns, strict=True)]
    return f"{_table(['Capability', *labels], rows)}\n\n{_table(['Device', 'Hardware', 'Rules'], runs)}"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reports", nargs="+", type=Path, metavar="REPORT")
    parser.add_argument("--page", type=Path, default=PAGE, help="the page to rewrite (default: backends.md)")
    options = parser.parse_args(arguments)
    table = render(read_columns(options.reports))
    before, _, rest = options.page.read_text(encoding="utf-8").partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise SystemExit(f"{options.page} lacks the lines {BEGIN} and {END}")
    options.page.write_text(f"{before}{BEGIN}\n\n{table}\n\n{END}{after}", encoding="utf-8")


if __name__ == "__main__":
    main()
