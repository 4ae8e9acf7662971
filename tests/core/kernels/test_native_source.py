"""How native source is put together. The system's C preprocessor says what each text means."""

import json
import os
import re
import subprocess
from pathlib import Path

import needs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import anabranch as ab
from anabranch.codegen import listings
from anabranch.kernels import stored_options
from anabranch.kernels.native import files, includes, macros


def stub(x): ...


def flattened(native, read=None):
    return includes.flatten(native, "c", ab.kernel(stub)._source, read or files.SourceFiles())


def preprocessed(path, *options):
    needs.program("cc", "gcc")
    result = subprocess.run(["cc", "-E", "-P", "-w", *options, path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@st.composite
def header_sets(draw):
    """Each header says where it is. Those with a guard of some kind may be in cycles."""
    guards = draw(st.lists(st.sampled_from(["", "once", "ifndef", "if"]), min_size=2, max_size=5))
    texts = []
    for number, guard in enumerate(guards):
        allowed = [at for at in range(len(guards)) if at > number or (guard and guards[at] and at)]
        names = st.sampled_from(allowed or [None]).map(lambda at: "" if at is None else f'#include "h{at}.h"')
        line = st.one_of(
            st.just("__FILE__ __LINE__"),
            names,
            names.map("/* \n{}\n */".format),
            names.map("{} /* a\ncomment */".format),
        )
        block = st.recursive(
            st.lists(line, max_size=3).map("\n".join),
            lambda inner: st.tuples(st.sampled_from("01"), inner, inner, inner).map(
                lambda parts: "#if {}\n{}\n#else\n{}\n#endif\n{}".format(*parts)
            ),
            max_leaves=4,
        )
        body = draw(block) + "\n__FILE__ __LINE__"
        framings = {
            "": "{1}",
            "once": "#pragma once\n{1}",
            "ifndef": "#ifndef G{0}\n#define G{0}\n{1}\n#endif",
            "if": "#if !defined(G{0})\n#define G{0}\n{1}\n#endif\n",
        }
        # GCC takes two files with the same text for one.
        texts.append(f"// header {number}\n" + framings[guard].format(number, body))
    return texts


@given(header_sets())
def test_flattening_changes_neither_the_text_nor_its_line_numbers(tmp_path_factory, texts):
    folder, elsewhere = tmp_path_factory.mktemp("headers"), tmp_path_factory.mktemp("flat")
    for number, text in enumerate(texts):
        (folder / f"h{number}.h").write_text(text)
    (folder / "main.c").write_text("".join(f'#include "h{n}.h"\n__LINE__\n' for n in [*range(len(texts)), 0]))
    (elsewhere / "flat.c").write_text(flattened(ab.Native(folder / "main.c")))
    assert preprocessed(elsewhere / "flat.c") == preprocessed(folder / "main.c")


def test_guarded_headers_that_all_include_each_other_go_in_once(tmp_path):
    every = "".join(f'#include "h{n}.h"\n' for n in range(30))
    for n in range(30):
        (tmp_path / f"h{n}.h").write_text(f"#ifndef G{n}\n#define G{n}\n{every}int marker;\n#endif\n")
    assert flattened(ab.Native(tmp_path / "h0.h")).count("marker") == 30


def test_headers_that_multiply_without_end_are_refused(tmp_path):
    for n in range(30):
        (tmp_path / f"h{n}.h").write_text(f'#include "h{n + 1}.h"\n' * 2)
    with pytest.raises(ab.CompileError, match="10,000 times"):
        flattened(ab.Native(tmp_path / "h0.h"))


@pytest.mark.parametrize("spelling", [["-Iinc"], ["-I", "inc"], ["-I inc"], ["--include-path=inc"]])
def test_headers_in_the_users_folders_are_watched(tmp_path, monkeypatch, spelling):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc/quoted.h").write_text("int quoted;")
    (tmp_path / "inc/outer.h").write_text('#include "inner.h"')
    (tmp_path / "inc/inner.h").write_text("int first;")
    monkeypatch.chdir(tmp_path)
    native, read = ab.Native('#include "quoted.h"\n#include <outer.h>\n', options=spelling), files.SourceFiles()
    monkeypatch.chdir("/")
    before = flattened(native, read)
    assert ("int quoted;" in before, "#include <outer.h>" in before, read.current) == (True, True, True)
    (tmp_path / "inc/inner.h").write_text("int other;")
    assert not read.current
    assert flattened(native) != before


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("", "cp1252"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_files_as_people_save_them(tmp_path, mark, encoding, newline):
    texts = {"größe.c": '#include "two.h"\n// Größe\nTWO __LINE__', "two.h": "#define TWO \\\n\t2 /* é */"}
    for name, text in texts.items():
        (tmp_path / name).write_text(mark + text, encoding, newline=newline)
    (tmp_path / "flat.c").write_text(flattened(ab.Native(tmp_path / "größe.c")), "utf-8")
    assert preprocessed(tmp_path / "flat.c") == ["2", "3"]


def test_only_a_change_of_contents_counts_as_an_edit(tmp_path):
    path = tmp_path / "late.h"
    missing = files.FileText(str(path))
    assert missing.is_current()
    path.write_text("one")
    snapshot = files.FileText(str(path))
    path.write_text("one")
    assert (missing.is_current(), snapshot.is_current()) == (False, True)
    times = path.stat()
    path.write_text("two")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert not snapshot.is_current()
    path.unlink()
    assert snapshot.is_current()


@pytest.mark.parametrize(
    ("log", "column", "complaint"),
    [
        (
            '/a (b)/error.c(1): warning: hm\n/a (b)/error.c(2): error: "oops" is undefined\n',
            None,
            '"oops" is undefined',
        ),
        ("error: /a (b)/error.c:2:5: unknown name\n", 4, "unknown name"),
        ("/a (b)/error.c:1:1: note: here\n/a (b)/error.c:2:5: fatal error: no file\n", 4, "no file"),
        ('"/a (b)/error.c", line 2: error: bad\n', None, "bad"),
    ],
)
def test_the_logs_of_several_compilers_are_understood(log, column, complaint):
    place, said = listings.first_error('#define N 1\n#line 1 "/a (b)/error.c"\nint a;\nint oops;\n', log)
    assert (place.filename, place.lineno, place.column, place.line, said) == (
        *("/a (b)/error.c", 2, column, "int oops;"),
        complaint,
    )
    assert listings.first_error("int a;", "error: out of memory") == (None, "")


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        (np.bool_(True), "1"),
        (-(2**63), "(-9223372036854775807 - 1)"),
        (2**64 - 1, "18446744073709551615u"),
        (1e-7, "1e-07"),
        (np.float32(-2), "(-2.0f)"),
        (-np.inf, "(-1.0 / 0.0)"),
        (np.float32("nan"), "(0.0f / 0.0f)"),
        (np.array([[1, 2], [3, 4]]), "{{1, 2}, {3, 4}}"),
        ("a +\nb", "a + b"),
        (None, None),
        ((1, len), None),
    ],
)
def test_macros(value, spelling):
    assert macros.definition("N", value, None) == (f"#define N {spelling}\n" if spelling else "")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ab.Native(b"kernel"), "str or a Path, not bytes"),
        (lambda: ab.Native("blur.cu"), "pathlib.Path('blur.cu')"),
        (lambda: ab.Native("", entry="two\nlines"), "entry"),
        (lambda: ab.Native("", options="-O3"), "sequence of strings"),
        (lambda: ab.Native("", options=[3]), "sequence of strings"),
        (lambda: ab.Native("", shared_bytes=-1), "shared_bytes"),
        (lambda: ab.Native("", shared_bytes=1.5), "shared_bytes"),
        (lambda: ab.kernel(native="source"), "a dict"),
        (lambda: ab.kernel(native={"cuda:0": ""}), "names of backends"),
        (lambda: ab.kernel(native={"cuda": None}), "not NoneType"),
    ],
)
def test_a_bad_option_is_refused_at_the_users_line(make, words):
    with pytest.raises(ab.CompileError, match=re.escape(words)) as caught:
        make()
    assert (caught.value.code, caught.value.location.filename) == ("bad-option", __file__)


def test_a_missing_file_matters_only_when_it_is_needed():
    kernel = ab.kernel(stub, native={" CUDA ": Path("nowhere.cu")})
    assert kernel.native_backends == ("cuda",)
    with pytest.raises(FileNotFoundError, match=r"nowhere\.cu") as caught:
        stored_options.native_to_data(kernel)
    assert caught.value.code == "native-file"


def test_plain_data_holds_the_headers_and_reads_no_file_again(tmp_path):
    (tmp_path / "a.h").write_text("int from_header;")
    (tmp_path / "k.cu").write_text(f'#include "a.h"\n#include "{tmp_path}/later.h"\n')
    kernel = ab.kernel(stub, native={"cuda": ab.Native(tmp_path / "k.cu", entry="e", options=["-O1"], shared_bytes=8)})
    data = json.loads(json.dumps(stored_options.native_to_data(kernel)))
    (tmp_path / "later.h").write_text("int private_matter;")
    assert "from_header" in data["cuda"]["text"]
    assert stored_options.native_to_data(ab.kernel(stub, native=stored_options.native_from_data(data))) == data
