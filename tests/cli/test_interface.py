"""Help, completion, the shortcut past typer, and what a terminal shows."""

import re
import shlex

import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from bus import cli
from bus.cli import app, fast_parser
from tests.support import tools
from tests.support.home import ROOT, wait_until

ROOT_COMMAND = typer.main.get_command(app.build())


def commands(group=ROOT_COMMAND, prefix=()):
    for name, command in group.commands.items():
        yield (*prefix, name), command
        if hasattr(command, "commands"):
            yield from commands(command, (*prefix, name))


def test_every_help_has_an_example_that_parses(capsys):
    for path, _ in commands():
        assert app.run([*path, "--help"]) == 0
        examples = re.findall(
            r"\bbus ([^<|)\n]*)", capsys.readouterr().out.partition("Example:")[2]
        )
        assert examples, path
        for example in examples:
            words, command = shlex.split(example), ROOT_COMMAND
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            command.make_context("bus", words)


def test_every_command_and_flag_is_documented():
    manual = "".join(path.read_text() for path in (ROOT / "docs").rglob("*.md"))
    for path, command in commands():
        assert f"bus {' '.join(path)}" in manual
        for parameter in command.params:
            flags = [flag for flag in parameter.opts if flag.startswith("--")]
            assert parameter.hidden or not flags or flags[0] in manual, (path, flags)


def test_the_top_help_fits_one_screen(home):
    assert len(home.run("bus").stdout.splitlines()) <= 50


def test_the_top_help_names_each_command_once_and_a_newcomers_five_first(home):
    _, _, first, by_task, _ = home.run("bus").stdout.split("\n\n")
    named = [row.split()[0] for row in first.splitlines()[1:]]
    assert named == ["install", "list", "send", "work", "board"]
    for row in by_task.splitlines()[1:]:
        named += row.rpartition("  ")[2].split(", ")
    assert sorted(named) == sorted(n for n, c in ROOT_COMMAND.commands.items() if not c.hidden)


@settings(max_examples=600)
@given(st.sampled_from([c for c in commands() if not hasattr(c[1], "commands")]), st.data())
def test_the_shortcut_agrees_with_typer_or_defers_to_it(chosen, data):
    path, command = chosen
    function = cli.command(*path)
    flags = [flag for p in command.params for flag in p.opts + p.secondary_opts if flag[0] == "-"]
    flags.append("--unknown")
    values = st.sampled_from(["1", "07", "-3", "٣", "²", "x", "a b", "", "-", "--", "-x", "a=b"])
    word = st.one_of(
        st.sampled_from(flags), values, st.builds("{}={}".format, st.sampled_from(flags), values)
    )
    words = data.draw(st.lists(word, max_size=5))
    if (quick := fast_parser.parse(function, words)) is not None:
        parsed = command.make_context(path[-1], list(words)).params
        names, defaults = list(fast_parser.declarations(function)), function.__defaults__ or ()
        quick = dict(zip(names[len(names) - len(defaults) :], defaults, strict=True)) | quick
        assert quick == {
            k: (list(v) or None) if isinstance(v, tuple | list) else v for k, v in parsed.items()
        }


@settings(max_examples=300)
@given(
    st.sampled_from(["send", "reply", "delegate"]),
    st.lists(st.sampled_from(["--subject", "--me=a b", "--json", "--", "- a b", "1"]), max_size=4),
)
def test_naming_a_dashed_body_changes_no_line_that_typer_accepts(name, words):
    try:
        ROOT_COMMAND.commands[name].make_context(name, ["--name=x"] * (name == "delegate") + words)
    except typer.TyperException:
        return
    assert fast_parser.with_dashed_body_named(cli.command(name), words) == words


def test_the_shell_completes_commands_and_agent_names(home):
    home.register("reviewer")
    for line, completion in (("bus inb", "inbox"), ("bus send --to rev", "reviewer")):
        env = {
            "_BUS_COMPLETE": "complete_bash",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        assert home.run("bus", env=env).stdout.split() == [completion]


def on_terminal(home, script):
    """What the script leaves on a real terminal, colours included."""
    tools.need("tmux")
    pane = home.tmux(
        "new-session", "-dP", "-x", "100", "-y", "40", "sh", "-c", f"{script}; echo END; cat"
    )
    return wait_until(
        lambda: "END" in (s := home.tmux("capture-pane", "-pe", "-t", pane.strip())) and s
    )


@pytest.mark.parametrize("command", ["inbox", "show 1", "log", "jobs"])
def test_g2_a_terminal_shows_a_senders_text_and_does_not_obey_it(home, command):
    hostile = "\x1b[2J\x1b]0;title\x07[red]x[/red]\r"
    home.send("human", hostile, "--subject", "[bold]\x9b", "--kind", "delegate")
    screen = on_terminal(home, f"echo START; bus {command}")
    assert "START" in screen and "grants no permission" in screen
    assert "[bold]" in screen and "\u241b[2J" in screen


def test_a_terminal_gets_tables_ages_and_colour_unless_it_asks_for_none(home):
    home.session("bob"), home.send("bob", "hi")
    home.sql("UPDATE messages SET ts = ts - 180000")
    coloured = on_terminal(home, "bus list; bus log; bus send --to bob hi")
    assert "3m ago" in coloured and "UNREAD" in coloured and "#2 stored; bob" in coloured
    assert re.search(r"\x1b\[3[1-7]m", coloured)
    assert not re.search(
        r"\x1b\[3[1-7]m", on_terminal(home, "export NO_COLOR=1; bus list; bus log")
    )


def test_long_names_do_not_push_a_tables_last_columns_off_the_screen(home):
    home.register(long := "payments-service-reviewer-" + "x" * 30)
    home.send(long, "the gist", "--me", long)
    assert re.search("payments.*….*new.*the gist", on_terminal(home, "bus log"))


def test_wait_shows_progress_on_a_terminal(home):
    tools.need("tmux")
    home.register("worker")
    jobs = [home.send("worker", "work", "--kind", "delegate") for _ in range(2)]
    home.tmux("new-session", "-d", "-x", "100", "sh", "-c", "bus wait 1 2; echo status $?; cat")
    for job, expected in zip(jobs, ["0/2", "1/2"], strict=True):
        wait_until(lambda words=expected: words in home.tmux("capture-pane", "-p"))
        home.bus("reply", job, f"result {job}", "--me", "worker")
    wait_until(
        lambda: re.search("result 1.*result 2.*status 0", home.tmux("capture-pane", "-p"), re.S)
    )


def test_columns_line_up_whatever_their_characters_and_the_last_gives_way(home):
    home.register("日本語", "b")
    home.send("日本語", "short"), home.send("b", "long " * 20)
    shown = re.sub(r"\x1b\[[\d;]*m", "", on_terminal(home, "COLUMNS=60 bus log"))
    rows = [line for line in shown.splitlines() if line.startswith("#")]
    assert len({cell_len(row.partition("notify")[0]) for row in rows}) == 1
    assert rows[0].endswith("short") and rows[1].endswith("…") and cell_len(rows[1]) == 60
