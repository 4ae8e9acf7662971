import json
import subprocess
import sys
import types

import click
import pytest
from click.testing import CliRunner

import anabranch as ab
from anabranch import spi
from anabranch.cli import demo, main, samples
from anabranch.runtime.cache import disk_cache
from anabranch.runtime.discovery import plugins


def run(*args):
    return CliRunner().invoke(main, args, catch_exceptions=False)


def plugin_with(name, make_commands):
    module = types.ModuleType(name)
    module.anabranch_commands = spi.hookimpl(make_commands)
    return types.SimpleNamespace(name=name, load=lambda: module)


def test_the_package_runs_as_a_module_and_lists_broken_plugins(tmp_path):
    (tmp_path / "faulty-1.dist-info").mkdir()
    (tmp_path / "faulty-1.dist-info" / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (tmp_path / "faulty-1.dist-info" / "entry_points.txt").write_text("[anabranch]\nfaulty = faulty\n")
    (tmp_path / "faulty.py").write_text("raise OSError('[bold]no driver[/]')")
    done = subprocess.run([sys.executable, "-m", "anabranch", "devices"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "cpu:0" in done.stdout
    assert "faulty is unavailable: the plugin is broken: OSError: [bold]no driver[/]" in done.stdout


def test_devices_as_json():
    survey = json.loads(run("devices", "--json").stdout)
    assert [device["device"] for device in survey["devices"]] == list(map(str, ab.devices()))
    (cpu,) = [device for device in survey["devices"] if device["backend"] == "cpu"]
    assert set(cpu["capabilities"]) == ab.device("cpu").capabilities
    assert cpu["limits"]["group_size"] == ab.device("cpu").limits.group_size
    assert {"name": "cpu", "available": True, "reason": None} in survey["backends"]
    assert survey["default"] == str(ab.current_device())


def test_devices_are_listed_even_if_the_default_is_missing(monkeypatch):
    monkeypatch.setenv("ANABRANCH_DEVICE", "nonesuch")
    done = subprocess.run([sys.executable, "-m", "anabranch", "devices"], capture_output=True, text=True, check=True)
    assert "cpu:0" in done.stdout
    assert "Default: none, because" in done.stdout


def test_cache_info_and_clear(tmp_path, monkeypatch):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    (tmp_path / "mine.txt").write_text("keep")
    for name in "ab":
        disk_cache.store(disk_cache.key_of(name), bytes(992))
    assert f"{tmp_path}\nContents: 2 entries (2 KiB)" in run("cache", "info").stdout
    assert run("cache", "clear").stdout == "Removed 2 entries (2 KiB).\n"
    assert "0 entries" in run("cache", "info").stdout
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_cache_that_cannot_be_cleared_is_a_failure(tmp_path, monkeypatch):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    disk_cache.store(disk_cache.key_of("a"), b"")
    monkeypatch.setattr(disk_cache, "_remove", lambda path: False)
    result = run("cache", "clear")
    assert result.exit_code == 1
    assert "could not remove 1 entry" in result.output


@pytest.fixture
def _brief(monkeypatch):
    monkeypatch.setattr(demo, "SIDES", (16, 32))


@pytest.mark.usefixtures("_brief")
def test_the_demo_checks_every_kernel_on_every_device():
    result = run("demo")
    assert result.exit_code == 0, result.output
    rows = [line.split() for line in result.stdout.splitlines() if line.rstrip().endswith(" ok")]
    assert [row[:2] for row in rows] == [[str(device), name] for device in ab.devices() for name in samples.SAMPLES]


@pytest.mark.usefixtures("_brief")
@pytest.mark.parametrize(
    ("body", "verdict"),
    [("out[ab.index()] = 0.5", "WRONG"), ("pass", "WRONG"), ("out[ab.index()] = image[99, 99]", "FAILED")],
)
def test_the_demo_fails_on_a_wrong_result_and_goes_on(monkeypatch, body, verdict):
    kernel = ab.kernel_from_source(f"def blur(image, out): {body}")
    monkeypatch.setitem(samples.SAMPLES, "blur", samples.SAMPLES["blur"]._replace(kernel=kernel))
    result = run("demo", "--device", "cpu")
    assert result.exit_code == 1
    assert verdict in result.output
    assert "Error: blur on cpu:0" in result.output
    assert result.output.count(" ok") == len(samples.SAMPLES) - 1


def test_the_demo_stops_growing_on_a_slow_device(monkeypatch):
    monkeypatch.setattr(demo, "_best_time", lambda run: (run(), 2 * demo.SLOW_SECONDS)[1])
    assert run("demo", "--device", "cpu").stdout.count(f" {demo.SIDES[0] ** 2} ") == len(samples.SAMPLES)


def test_a_missing_device_is_a_message_and_not_a_traceback():
    result = run("demo", "--device", "nonesuch")
    assert result.exit_code == 1
    assert result.output.startswith("Error: ")
    assert "nonesuch" in result.output


def test_plugins_add_commands_and_cannot_replace_or_break_ours(monkeypatch):
    def saying(name):
        return click.Command(name, callback=lambda: click.echo("from the plugin"))

    entry_points = [plugin_with("bad", lambda: 1 / 0), plugin_with("good", lambda: [saying("hello"), saying("cache")])]
    monkeypatch.setattr(plugins, "_loaded", plugins.load(entry_points))
    assert "from the plugin" in run("hello").output
    assert "Folder:" in run("cache", "info").output
    listing = run("--help").output
    assert "hello" in listing
    assert listing.count("no commands from bad") == listing.count("cannot add a command named 'cache'") == 1
