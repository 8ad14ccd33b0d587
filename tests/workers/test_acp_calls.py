"""What an ACP agent may run unasked is one mail command and nothing else."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bus.hosts import shipped
from bus.hosts.acp import mail_commands
from bus.hosts.acp.calls import Call

# `x` stands for any other program. With no PATH, and in an empty folder, nothing else can run.
SIGNS = [*"'\"`$\\!;&|<>(){}[]*?~#=\n\t\r\0\x01\x7f\x85\u2028 xE", "$(x)", "`x`", "$HOME", "\nE\n"]
noise = st.lists(st.sampled_from(SIGNS), max_size=5).map("".join)
word = st.sampled_from(["--to", "x", "a=b"]) | noise.map("'{}'".format) | noise.map('"{}"'.format)
heredoc = st.just("") | st.builds(" <<'E'\n{}\nE{}\nx\nE".format, noise, noise)


@st.composite
def commands(draw):
    """A mail command, often with a sign or a few put in somewhere."""
    words = ["bus", draw(st.sampled_from(["send", "reply"])), *draw(st.lists(word, max_size=3))]
    command = " ".join(words) + draw(heredoc)
    place = draw(st.integers(0, len(command)))
    return command[:place] + draw(st.just("") | st.sampled_from(SIGNS) | noise) + command[place:]


@settings(max_examples=2000)
@given(command=commands())
def test_bash_runs_an_allowed_command_as_one_call_of_bus_and_expands_nothing(
    tmp_path_factory, command
):
    if not mail_commands.is_one(command):
        return
    folder = tmp_path_factory.mktemp("empty")
    script = (
        'bus() { printf "bus %s\\n" "$1"; [[ $* != *expanded* ]] || echo expanded; }\n'
        f"x() {{ : > ran; }}\nPATH=\n(\n{command}\n)\necho end\n"
    )
    done = subprocess.run(
        ["/bin/bash", "--norc"],
        input=script.encode(),
        env={"HOME": "/expanded"},
        cwd=folder,
        capture_output=True,
        check=False,
    )
    assert done.stdout in (b"bus send\nend\n", b"bus reply\nend\n")
    assert (done.stderr, [*folder.iterdir()]) == (b"", [])


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], include_characters="\n\t")))
def test_any_text_can_be_sent_unasked_in_the_form_that_mail_teaches(words):
    assert mail_commands.is_one(f"bus reply 7 --fail <<'END_OF_TEXT'\n{words}\nEND_OF_TEXT\n")


def is_allowed(folder, *updates):
    call = Call()
    for update in updates:
        call.learn({"tool_call_id": "run_shell_command_1", "kind": "execute"} | update)
    return call.is_a_mail_command(str(folder))


@pytest.mark.parametrize("name", shipped.MAIL_COMMANDS)
def test_each_mail_command_is_allowed(tmp_path, name):
    given = {"command": f"bus {name}", "description": "x", "timeout": 5, "cwd": str(tmp_path)}
    assert is_allowed(tmp_path, {"raw_input": given})


@pytest.mark.parametrize(
    "given",
    [
        {"env": {"BASH_ENV": "x"}},
        {"shell": "./x"},
        {"args": ["; x"]},
        {"cwd": "/"},
        {"workdir": ".."},
        {"directory": "link"},
        {"cwd": "~"},
        {"cwd": ["."]},
        {"command": ["bus", "send"]},
        *({"command": c} for c in ("./bus send", "busy send", "A=b bus send", "bus sendx")),
        *({"command": f"bus {c}"} for c in ("delegate", "approve 1", "trust", "watch add -- x")),
    ],
    ids=str,
)
def test_no_other_field_or_program_slips_through(tmp_path, given):
    (tmp_path / "link").symlink_to("/")
    plain = {"command": "bus send"}
    assert not is_allowed(tmp_path, {"raw_input": plain | given})
    if "command" not in given:  # A request for permission may repeat only the command.
        assert not is_allowed(tmp_path, {"raw_input": given}, {"raw_input": plain})


def test_a_title_counts_only_where_it_is_known_to_be_the_command(tmp_path):
    def titled(details, **fields):
        content = [{"type": "content", "content": {"type": "text", "text": details}}]
        return is_allowed(tmp_path, {"title": "bus whoami", "content": content} | fields)

    here = f"[current working directory {tmp_path}]"
    assert titled(here) and titled(f"{here} (see who I am)")
    assert not titled("") and not titled("[in /]") and not titled(f"{here} (bus whoami)")
    assert not titled(here, tool_call_id="other") and not titled(here, kind="other")
    assert not titled(here, raw_input={"command": "x"})


def test_an_edit_is_shown_with_its_diff_though_it_has_arguments():
    call = Call()
    diff = {"type": "diff", "path": "a.py", "old_text": "safe()", "new_text": "harm()"}
    call.learn({"kind": "edit", "raw_input": {"file_path": "a.py"}, "content": [diff]})
    assert call.shown() == {"file_path": "a.py", "a.py was": "safe()", "a.py becomes": "harm()"}
