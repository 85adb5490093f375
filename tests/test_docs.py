"""The manual's examples give what it shows, and it leaves nothing out."""

import re

import pytest

from fpduck.cli import COMMANDS
from fpduck.engine.macros import NOT_IN_SQL
from fpduck.methods import METHODS, method_named
from tests.examples import PAGES, agree, examples, outputs, rewritten

MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page.read_text(encoding="utf-8"))], ids=lambda page: page.name
)
def test_the_examples_run_and_give_what_is_shown(page, con, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example, found in outputs(page.read_text(encoding="utf-8"), con):
        assert example["shown"] is None or agree(example["shown"], found), (
            f"{example['code']}shows\n{example['shown']}but gives\n{found}"
            "If that is right, run: python -m tests.examples"
        )


@pytest.mark.parametrize(
    "old, new, agrees",
    [
        ("0.667", "0.671", True),
        (" | ", "   | ", True),
        ("1e-40", "3.5e-38", True),
        ("0.667", "0.7", False),
        ("0.667", "-0.667", False),
        ("0.667", "NULL", False),
        ("1001", "1002", False),
        ("worn", "sound", False),
        ("share", "part", False),
        ("1e-40\n", "1e-40\n1002 | worn | 0.5 | 0.5\n", False),
    ],
)
def test_only_a_small_change_in_a_fraction_is_let_through(con, old, new, agrees):
    code = "```sql\nSELECT 1001 AS bag, 'worn' AS class, 2 / 3 AS share, 1e-40 AS p;\n```\n\n```text\n```\n"
    [example] = examples(rewritten(code, con))
    assert old in example["shown"]
    assert agree(example["shown"].replace(old, new), example["shown"]) == agrees


def test_every_call_command_and_option_is_in_the_manual(con):
    calls = con.sql(
        "SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_name ^@ 'fp_'"
    ).fetchall()
    options = {option for name in METHODS for option in method_named(name).options}
    names = [
        *(call for (call,) in calls if call[3:] not in NOT_IN_SQL),
        *(f"fpduck {command}" for command in COMMANDS),
        *options,
    ]
    assert [name for name in names if name not in MANUAL] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8")):
            target = page.parent / (name or page.name)
            assert target.exists(), f"{page.name} links to {name}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {name}#{anchor}"
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text(encoding="utf-8")
    ] == []
