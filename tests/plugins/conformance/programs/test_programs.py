"""The generator of programs: its model refuses what is unsound, and a failure comes back short."""

import pytest

import anabranch as ab
from anabranch.programs.fusion import rules
from anabranch_conformance import programs
from anabranch_conformance.comparing import DisagreementError
from anabranch_conformance.programs import model

ARRAYS = 'a = ab.asarray(data(1, (9,), "int32"))\nt = ab.empty((9,), "int32")\nu = ab.empty((9,), "int32")\n'


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("periodic[9](a, a)", "race"),
        ("identity[8](a[1:], a[:-1])", "race"),
        ("identity[8](a, t)\nidentity[9](t, u)", "unset"),
        ("store_some[9](a, t)\nidentity[9](t, u)", "unset"),
        ("skip_an_item[9](a, t, 4)\nshow[9](t, 4, 0)", "junk"),
    ],
)
def test_the_model_refuses(lines, reason):
    with pytest.raises(model.UnsoundError, match=reason):
        model.analyse(programs.Script(ARRAYS + lines))


def test_only_what_depends_on_a_skipped_store_is_left_out():
    (look,) = model.analyse(programs.Script(ARRAYS + "skip_an_item[9](a, t, 4)\nidentity[9](t[::-1], u)\nlook()")).looks
    assert look["a"].all()
    assert look["t"].tolist() == look["u"].tolist() == [at != 4 for at in range(9)]


def test_a_failure_is_shrunk_to_a_script_that_shows_it(monkeypatch):
    body = 't = ab.empty((9,), "int32")', "offset[9](a, t, 1)", "in_place[9](t)", "in_place[9](a)"
    source = (
        ARRAYS
        + "with flow(run=False) as f:\n"
        + "".join(f"    {line}\n" for line in body)
        + "f.replay(times=5)\nlook()\n"
    )
    script = programs.Script(source)
    with ab.device("sim"):
        assert programs.find_disagreement(script) is None
        monkeypatch.setattr(rules, "switched_off", {"held-arrays"})
        reproducer = programs.find_disagreement(script).partition("reproduces it:\n\n")[2]
    assert reproducer.count("[9](") == 1
    with pytest.raises(DisagreementError, match="other values"):
        exec(reproducer, {})
