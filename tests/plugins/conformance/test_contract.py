"""The driver contract and the suite keep in step: `contract.txt` names the rules for each sentence."""

import collections
from pathlib import Path

import contract_text
import pytest
from conformance_rig import rules_of_the_suite
from reference_rig import edited_reference


@pytest.fixture(scope="module")
def blocks():
    """For each block of the file: its rules or its reason, and its sentences."""
    _, *texts = Path(__file__).with_name("contract.txt").read_text(encoding="utf-8").split("\n\n")
    return [
        ([line for line in lines if line[0] != " "], [line.strip() for line in lines if line[0] == " "])
        for lines in map(str.splitlines, texts)
    ]


def unlisted(blocks):
    listed = {sentence for _, sentences in blocks for sentence in sentences}
    return [each for each in contract_text.contract() if each not in listed]


def test_each_sentence_has_rules_or_a_reason(blocks):
    assert all(heads and sentences for heads, sentences in blocks)
    new = unlisted(blocks)
    assert not new, "\n    ".join(["put these in contract.txt, under the rules that check them:", *new])


def test_each_listed_sentence_is_still_in_the_contract(blocks):
    present = set(contract_text.contract())
    gone = [sentence for _, sentences in blocks for sentence in sentences if sentence not in present]
    assert not gone, "\n    ".join(["take these out of contract.txt:", *gone])


def test_no_sentence_is_listed_twice(blocks):
    listed = collections.Counter(sentence for _, sentences in blocks for sentence in sentences)
    assert [sentence for sentence, count in listed.items() if count > 1] == []


def test_each_named_rule_exists(blocks):
    named = {head for heads, _ in blocks for head in heads if not head.startswith("no rule: ")}
    assert sorted(named - rules_of_the_suite()) == []


@pytest.mark.parametrize(
    ("old", "new", "noticed"),
    [
        ("Zero only polls.", "Zero waits.", "Mark.wait: Zero waits."),
        ("Nothing runs yet.", "Nothing runs yet. It is quick.", "It is quick."),
        ("| They are refused |", "| They are slow |", "They are slow"),
        ("## Extensions\n", "## Power\n\nIt sleeps.\n\n## Extensions\n", "It sleeps."),
        ("## Going further\n", "## Going further\n\n- It must sing.\n", "It must sing."),
    ],
)
def test_a_new_or_changed_sentence_is_noticed(blocks, tmp_path, monkeypatch, old, new, noticed):
    before = unlisted(blocks)
    edited_reference(tmp_path, old, new).rewrite()
    monkeypatch.setattr(contract_text, "ROOT", tmp_path)
    (sentence,) = set(unlisted(blocks)) - set(before)
    assert sentence.endswith(noticed)
