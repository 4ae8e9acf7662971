"""The command line that the examples share: `--device`, `--output`, and one line for whatever goes wrong."""

import argparse
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import anabranch as ab


class Parser(argparse.ArgumentParser):
    def __init__(self, name, description):
        super().__init__(f"{name}.py", description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
        self.name = name
        self.add_argument("--device", help="cpu, opencl, ...; `anabranch devices` lists them")
        self.add_argument("-o", "--output", type=Path, default=f"{name}.png", help="the picture; default: %(default)s")

    def error(self, message):
        self.exit(2, f"{self.name}: {message}\n")

    def add_number(self, flag, default, least, most, meaning):
        """An option of the type of its default."""

        def number(text):
            try:
                if least <= (value := type(default)(text)) <= most:
                    return value
            except ValueError:
                pass
            kind = "whole number" if isinstance(default, int) else "number"
            raise argparse.ArgumentTypeError(f"{text!r} is not a {kind} from {least} to {most}")

        self.add_argument(flag, type=number, default=default, help=f"{meaning}; default: {default}")

    @contextmanager
    def attempt(self, what):
        """Do one step, or leave with one line that says why it failed."""
        try:
            yield
        except ab.Error as error:
            reason = error.message
        except ModuleNotFoundError as error:
            reason = f"{error}; run `pip install matplotlib scikit-image`"
        except (OSError, ValueError, MemoryError) as error:
            reason = getattr(error, "strerror", None) or str(error) or "there is not enough memory"
        else:
            return
        sys.exit(f"{self.name}: cannot {what}: {' '.join(reason.split())}")

    @contextmanager
    def running(self, options):
        """Make the chosen device current, and give two panels to draw on, which are saved at the end."""
        path = options.output
        with self.attempt(f"write {path}"):
            figure = _figure_for(path)
        with self.attempt("use the device"):
            device = ab.current_device() if options.device is None else ab.device(options.device)
        with self.attempt(f"run on {device}"), device:
            yield figure.subplots(1, 2)
        with self.attempt(f"write {path}"):
            _save(figure, path)
        print(f"Ran on {device}, and wrote {path}.")


def _figure_for(path):
    """A path that cannot work is refused now, and not after the computation."""
    from matplotlib.figure import Figure

    figure = Figure((11, 4.5), layout="constrained")
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".pdf", ".svg") or path.is_dir():
        raise ValueError("name a .png, .jpg, .pdf or .svg file")
    if not path.parent.is_dir():
        raise ValueError(f"there is no folder {path.parent}")
    return figure


def _save(figure, path):
    """Saving can fail halfway, which must not cost the user a file that was already there."""
    partial = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        figure.savefig(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
