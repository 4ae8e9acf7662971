"""A third party's plugin that implements every hook. Its backend adds extensions and passes to `anabranch_tiny`."""

import collections

from anabranch import spi

calls = collections.Counter()
"""How often the core reached each part of the backend."""


class Answers(spi.FunctionSource):
    def get_function(self, name):
        return (lambda: 42) if name == "extended.answer" else None

    def names(self):
        return ["extended.answer"]


class Numbers(spi.FunctionSource):
    def __init__(self, numbers):
        self.numbers = numbers

    def get_function(self, name):
        return self.numbers.copy if name == "numbers" else None


class NumbersLoader(spi.ModuleLoader):
    def accepts(self, path, head):
        return head.startswith(b"NUMBERS")

    def load(self, path):
        return Numbers([int(word) for word in path.read_text().split()[1:]])


class Recorder(spi.Observer):
    active = False
    timing = True

    def __init__(self):
        self.seen = set()

    def observe(self, report):
        match report:
            case spi.WorkQueued(kind="launch"):
                self.seen.add(f"queued {report.name} over {report.grid} on {report.device}")
                self.seen.add(f"asked by {report.origin.thread_name} at {report.origin.location.line.strip()}")
            case spi.WorkDone(work=spi.WorkQueued(kind="launch")):
                self.seen.add(f"done {report.work.name}, timed: {report.timed and report.end >= report.start}")
            case spi.Compiled():
                self.seen.add(f"compiled {report.name} for {report.backend}")
            case spi.MemoryChanged(device="extended:0"):
                self.seen.add(f"memory changed on {report.device}")


observer = Recorder()


@spi.hookimpl
def anabranch_backends():
    from anabranch_extended.backend import ExtendedBackend

    return [ExtendedBackend()]


@spi.hookimpl
def anabranch_function_sources():
    return [Answers()]


@spi.hookimpl
def anabranch_module_loaders():
    return [NumbersLoader()]


@spi.hookimpl
def anabranch_observers():
    return [observer]


@spi.hookimpl
def anabranch_commands():
    import click

    @click.command()
    def hello():
        """Say hello."""
        click.echo("hello")

    return [hello]
