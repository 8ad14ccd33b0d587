"""The tasks in Claude Code's own lists are cards, and their files stay the host's."""

import os

import pytest

from bus.errors import RefusedError
from tests.board.scene import work, write_task


@pytest.mark.parametrize(
    ("status", "column", "words"),
    [
        ("pending", "in_progress", "Start task 7 of your task list now"),
        ("in_progress", "pending", "set its status to pending"),
        ("in_progress", "completed", "set its status to completed"),
        ("pending", "cancelled", "set its status to deleted"),
    ],
)
def test_moving_a_task_instructs_its_agent_and_leaves_the_file(home, person, status, column, words):
    bob = home.session("bob")
    path = write_task(bob, 7, "Write the parser", status, description="All of it.")
    before = path.read_bytes()
    [card] = person.cards()[status]
    person.move_card(card.key, column)
    assert person.card(card.key).column == column
    context = work(bob)
    assert words in context and "Write the parser" in context and "All of it." in context
    assert person.card(card.key).column == column
    bob.stop()
    assert person.card(card.key).column == status  # It did not comply, and the board says so.
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["7.json"])


def test_only_the_newest_unread_move_of_each_task_is_delivered(home, person):
    bob = home.session("bob")
    write_task(bob, 1, "One"), write_task(bob, 2, "Two")
    one, two = person.cards()["pending"]
    for card, column in [(one, "in_progress"), (two, "in_progress"), (one, "pending")]:
        person.move_card(card.key, column)
    context = work(bob)
    assert "Park: One" in context and "Start: Two" in context and "Start: One" not in context
    with pytest.raises(RefusedError, match="own list"):
        person.move_card(two.key, "completed", agent=person.register("carol").name)


def test_files_that_are_not_tasks_are_passed_over(home, person):
    bob = home.session("bob")
    folder = write_task(bob, 1, "Good").parent
    write_task(bob, 2, "Unknown status", "someday")
    write_task(bob, 3, "Huge", description="x" * 300_000)
    write_task(bob, 1, "Nobody's", folder="another-list")
    for number, content in enumerate([b'{"id": "4", "sub', b"[]", b"\xff", b"[" * 100_000], 4):
        (folder / f"{number}.json").write_bytes(content)
    os.mkfifo(folder / "8.json")
    (folder / "9.json").mkdir()
    assert [card.subject for cards in person.cards().values() for card in cards] == ["Good"]
    bob.exit()
    assert person.cards()["pending"] == []
