"""What the jobs of a plan are, and their order."""

import json

import pytest

from bus import BusError
from bus.workers.plans import order, reading

CHECKLIST = """\
# Shop

Use the standard library.

## Setup

- [x] T001 Make the folders
- [ ] T002 [P] Add a model
  - [ ] with a test
- [ ] T003 [P] Add a view

## Later

- [ ] T004 [P] Add a form (depends on T001)
- [ ] T005 Write the guide
"""
SECTIONS = """\
# Shop

## Task 1: Model

- [x] Write it

## Task 2: View

### Steps

- [x] Write it
- [ ] Test it

```markdown
## Task 1: An example
```

## **Task 3:** Guide (after: none)

## Notes

- [ ] Tell the others
"""


def read(content):
    return reading.of_text(content.encode() if isinstance(content, str) else content, "plan.md")


def after(content):
    items = read(content).items
    return {
        key: needs for _, key, needs in order.steps(items, [i.key for i in items if i.is_ticked])
    }


def test_a_checklist():
    assert after(CHECKLIST) == {"T002": [], "T003": [], "T004": ["T002", "T003"], "T005": ["T004"]}
    job = read(CHECKLIST).items[1]
    assert job.subject == "T002: Add a model" and "T003" not in job.body
    assert all(words in job.body for words in ("with a test", "Setup", "standard library", "alone"))


def test_sections():
    plan = read(SECTIONS)
    assert after(SECTIONS) == {"2": [], "3": []} and plan.items[2].subject == "3: Guide"
    assert "Test it" in plan.items[1].body and "Tell the others" not in plan.items[2].body
    assert plan.remarks == ["open boxes that are in no job: 1, from line 22"]


@pytest.mark.parametrize("plan", [CHECKLIST, SECTIONS], ids=["checklist", "sections"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda plan: plan.replace("\n", "\r\n"),
        lambda plan: plan.replace("\n", "\r"),
        lambda plan: "\ufeff" + plan,
        lambda plan: plan.replace("  - ", "\t- ").replace("- [", "-\t["),
        lambda plan: plan.replace("- [", "* [").replace("[x]", "[X]"),
        lambda plan: plan.replace("  - ", "   - ").replace("\n- [", "\n1. ["),
        lambda plan: "---\ntitle: a\ntodo:\n- [ ] no job\n---\n" + plan,
        lambda plan: (
            "<!--\n- [ ] no job\n### Task 9: none\n-->\n\n~~~\n- [ ] nor this\n~~~\n" + plan
        ),
        lambda plan: plan.replace("\n", "  \n\n") + "> - [ ] quoted",
    ],
)
def test_a_plan_reads_the_same_however_it_was_saved(plan, saved):
    assert after(saved(plan)) == after(plan)


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ("- [ ] Fix it\n- [ ] Fix it", {"fix-it": [], "fix-it-2": ["fix-it"]}),
        ("1. [ ] a\n2. [ ] b (after: none)\n3. [ ] c", {"1": [], "2": [], "3": ["1", "2"]}),
        ("1. [ ] a\n2. [ ] b\n3. [ ] c (after: 1)", {"1": [], "2": ["1"], "3": ["1"]}),
        ("- [ ] T1 [P] a\n- [ ] T2 [P] b (depends on T1)", {"T1": [], "T2": ["T1"]}),
        ("- [ ] T1 a (depends on the API)", {"T1": []}),
        ("- [ ] 2. Models\n- [ ] 2.1 a\n- [ ]* 2.2 b", {"2.1": [], "2.2": ["2.1"]}),
        ("- [ ] 1. Models\n  - [ ] 1.1 a\n- [ ] 2. Views", {"1": [], "2": ["1"]}),
        ("- [ ] 1. a\n  - [x] 1.1 b\n- [ ] 2. c", {"2": []}),
        ("- [ ] 1. a\n  - About it.\n- [ ] 1.1 b", {"1.1": []}),
        ("- [ ] 1. a\n- [ ]* 1.1 b", {"1": [], "1.1": ["1"]}),
        ("- [  ] 1. a\n- [ ]2. b\n- [x](a link)\n- [P] a legend", {"1": [], "2": ["1"]}),
        ("- [x] T1 a\n- [x] T1 b\n- [ ] T2 c", {"T2": []}),
        ("## UI\n- [ ] Test\n## API\n- [ ] Test", {"ui-test": [], "api-test": ["ui-test"]}),
        ("- [ ] T1 [P] a\n- [ ] T2 [P] b\n  - **Depends on**: T1", {"T1": [], "T2": ["T1"]}),
        ("- [ ] a\n## Acceptance criteria\n- [ ] It works", {"a": []}),
        ("- [ ] T1 a\n- [ ] T2 b\n## Docs\n- [ ] c", {"T1": [], "T2": ["T1"], "c": ["T2"]}),
        ("## Task 1: a\n## Task 2: b\n\nDo it (after: none).", {"1": [], "2": []}),
        ("- [ ] SHA256 a\n- [ ] SHA256 b", {"sha256-a": [], "sha256-b": ["sha256-a"]}),
        ("- Phase one\n  - [ ] 3 tests fail", {"3-tests-fail": []}),
        ("- [ ] T1 a\n- [ ] T2 b\n## Done when\n- [ ] all pass", {"T1": [], "T2": ["T1"]}),
        ("### T-1: a\n### T-2: b (after: none)\n### T-3: c (after: T-1 - T-2)", None),
        (
            '[{"key": "a", "body": "x", "after": "b"}, {"key": "b", "body": "y"}]',
            {"a": ["b"], "b": []},
        ),
        ('{"key": 1, "body": "x"}\n\n{"key": 2, "body": "y"}', {"1": [], "2": []}),
    ],
)
def test_order(plan, expected):
    assert after(plan) == (expected or {"T-1": [], "T-2": [], "T-3": ["T-1", "T-2"]})


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ("# Ideas\n- one", "it has no job"),
        ("- [ ] T1 a\n- [ ] T1 b", "line 2: the label T1 is also on line 1"),
        ("- [ ] T1 a\n- [ ] T2 b (depends on T9)", "line 2: no job has the label 't9'"),
        ("- [ ] T1 a (after: T2)\n- [ ] T2 b", "line 1: its jobs wait for each other"),
        ("- [ ] a\n- [>] b", "line 2: [>] could mean"),
        ("## Acceptance Criteria\n- [ ] It works", "its boxes are criteria"),
        ("- [ ] a\n- [-] b", "line 2: [-] could mean"),
        ("- [ ] a\n\n```\ncode\n\n- [ ] b\n", "line 3: the code or HTML"),
        ("- [ ] a\n\nMore:\n\n\t- [ ] b\n", "line 5: the code or HTML"),
        ("## Task 1: a\n```\n## Task 2: b\n```\n## Task 3: c", "line 2: the code or HTML"),
        ('{"body": "a"}\n{"body": "b", "to": "bob"}', "line 2: unknown key 'to'"),
        ('{"body": "a", "after": ["b"]}', "no job has the key 'b'"),
        ('{"body": "a"}\n{"body": "b",}', "plan.md: line 2 is not JSON"),
        ("- [ ] a".encode("utf-16"), "not UTF-8"),
        ("- [ ] a\n" * 10_001, "over 10,000 jobs"),
        (json.dumps([{"body": "a"}] * 10_001), "over 10,000 jobs"),
    ],
    ids=lambda value: f"{value!r}"[:30],
)
def test_a_refusal_names_the_cause(plan, cause):
    with pytest.raises(BusError) as refusal:
        read(plan)
    assert cause in str(refusal.value)


def test_two_large_groups_do_not_need_an_edge_for_each_pair():
    group = "## Phase\n" + "- [ ] [P] a\n" * 2500
    assert sum(map(len, after(group * 2).values())) <= 4 * 2500


def test_what_is_left_out_or_only_optional_is_remarked_on():
    assert read("- [x] 1. a\n  - [ ] 1.1 b\n- [ ]* 2. c").remarks == [
        "open boxes that are in no job: 1, from line 2",
        "optional tasks that will be done too: 1, from line 3",
    ]
