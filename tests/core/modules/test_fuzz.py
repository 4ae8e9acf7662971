"""Whatever a file holds, loading it gives a module or a `ModuleError`, and its kernels raise only our errors."""

import contextlib
import io
import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from modules_rig import VERSION_1, put_together, take_apart

import anabranch as ab
from anabranch.modules import container, symbols
from anabranch.modules.loading import read_module

EXAMPLES = settings().max_examples  # pytest's --examples makes a longer run.
GOOD = VERSION_1.read_bytes()
MANIFEST, DATA = take_apart(GOOD)


def places_in(value, path=()):
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, part in parts:
        yield (*path, key), part
        yield from places_in(part, (*path, key))


PLACES = list(places_in(MANIFEST))
WORDS = sorted({word for path, part in PLACES for word in (path[-1], part) if isinstance(word, str)})
AWKWARD = ["", "\0", "\ud800", "é", "__class__", "__dict__", "_fields", "mro", "class", "a b", "<f3", "|O8", "value"]

words = st.sampled_from(AWKWARD) | st.sampled_from(WORDS) | st.text(max_size=4)
forms = (
    st.builds(dict, object=st.integers(-1, len(MANIFEST["objects"])))
    | st.builds(dict, symbol=st.sampled_from(sorted(symbols.BY_NAME)))
    | st.dictionaries(st.sampled_from(["int", "float"]), st.text("0f-x", max_size=17), min_size=1)
)
numbers = st.integers(-2, 40) | st.sampled_from([2**24, 2**31, 2**64, -(2**70)]) | st.floats()
anything = st.recursive(
    st.none() | st.booleans() | numbers | words | forms | st.sampled_from([part for _, part in PLACES]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=2),
    max_leaves=3,
)


def of_the_same_sort(old):
    """These get past the checks of type, to what lies behind them."""
    if isinstance(old, dict) and old.keys() & {"object", "symbol"}:
        return forms | numbers | words
    return words if isinstance(old, str) else numbers if type(old) is int else anything


def load(content):
    try:
        return read_module(container.unpack(io.BytesIO(content), len(content), "fuzz"), "fuzz")
    except ab.ModuleError as error:
        assert error.code.startswith("module-")  # noqa: PT017
        str(error)
        return None


def use(module):
    x, out = np.zeros(4, np.int32), np.zeros(4, np.float32)
    for name, args in (("mix", (x, out)), ("twice", (x,))):
        with contextlib.suppress(ab.Error):
            module[name][4].compile(*args, target="sim")


@settings(max_examples=8 * EXAMPLES)
@given(
    st.lists(st.tuples(st.integers(0, len(GOOD)), st.integers(0, 40), st.binary(max_size=8)), min_size=1, max_size=3)
)
def test_spliced_bytes_never_load(tmp_path_factory, splices):
    content = bytearray(GOOD)
    for at, removed, inserted in splices:
        content[at : at + removed] = inserted
    path = tmp_path_factory.getbasetemp() / "spliced.abm"
    path.write_bytes(content)
    try:
        ab.load_module(path)
    except ab.ModuleError:
        assert content != GOOD
    else:
        assert content == GOOD


@settings(max_examples=16 * EXAMPLES)
@given(st.data())
def test_a_changed_manifest_with_good_checksums(data):
    manifest = json.loads(json.dumps(MANIFEST))
    (*outer, last), old = PLACES[data.draw(st.integers(0, 10**6)) * 7919 % len(PLACES)]
    holder = manifest
    for key in outer:
        holder = holder[key]
    change = data.draw(st.sampled_from(["alike", "alike", "other", "remove", "rename"]))
    if change in ("alike", "other"):
        holder[last] = data.draw(of_the_same_sort(old) if change == "alike" else anything)
    elif change == "rename" and isinstance(holder, dict):
        holder[data.draw(words)] = holder.pop(last)
    else:
        del holder[last]
    module = load(put_together(manifest, DATA))
    if module is not None:
        use(module)


PIECES = ["", " ", "\\", "(", ")", ",", ":", ".", "*", "#", "'", "\f", "\0", "é", "x", "lambda: ", "yield ", "await "]
PIECES += ["return ", "break;", "nonlocal q;", "global i;", "async ", "if i: ", ".mro", "[0]", "()", "1e999", "**"]
FUNCTIONS = [number for number, record in enumerate(MANIFEST["objects"]) if record["kind"] == "function"]


@settings(max_examples=8 * EXAMPLES)
@given(st.sampled_from(FUNCTIONS), st.integers(0, 99), st.integers(0, 99), st.integers(0, 5), st.sampled_from(PIECES))
def test_changed_source_with_good_checksums(number, line, column, removed, piece):
    manifest = json.loads(json.dumps(MANIFEST))
    record = manifest["objects"][number]
    line %= len(record["lines"])
    text = record["lines"][line]
    column %= len(text) + 1
    record["lines"][line] = text[:column] + piece + text[column + removed :]
    record["end"] = len(record["lines"][-1].encode())
    module = load(put_together(manifest, DATA))
    if module is not None:
        use(module)
