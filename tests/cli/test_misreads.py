"""Input that bus could take for something else is read rightly, or refused."""

import unicodedata

import pytest

from bus import RefusedError, UsageError


@pytest.mark.parametrize("feed", ["echo diff | {}", "echo diff >f; {} <f", "(sleep 1; echo) | {}"])
@pytest.mark.parametrize("command", ["bus send --to human Review", "bus reply 1 Review"])
def test_input_that_is_left_unread_is_mentioned(home, feed, command):
    home.send("human", "?", "--kind", "request")
    done = home.run("sh", "-c", feed.format(command))
    assert done.returncode == 0 and "stdin was left unread" in done.stderr
    assert home.log()[-1].body == "Review"


def test_a_send_in_a_loop_takes_none_of_the_loops_input(home):
    loop = 'printf "a\\nb\\n" | while read -r x; do bus send --to human "$x"; done'
    assert home.run("sh", "-c", loop).returncode == 0
    assert [message.body for message in home.log()] == ["a", "b"]
    assert home.run("sh", "-c", "bus send --to human hi </dev/null").stderr == ""


@pytest.mark.parametrize("given", ["src/{a,b}/**", ["src/a/x.py", "src/b/x.py"]])
def test_braces_and_lists_reserve_each_path(home, monkeypatch, given):
    monkeypatch.chdir(home.project)
    home.register("ann", "bob")
    with home.api("ann") as ann, home.api("bob") as bob:
        assert len(ann.reserve(given)) == 2
        for part in "ab":
            with pytest.raises(RefusedError, match="ann reserved"):
                bob.reserve(f"src/{part}/x.py")
        bob.reserve("src/c/x.py")
        assert len(ann.release(given)) == 2


@pytest.mark.parametrize(
    "given",
    [
        *(
            "[ab].py",
            "src/[cd].py",
            "@(a|b).py",
            "!a.py",
            "src/{a,b",
            "src/{a, b}.py",
            "src/{a ,b}.py",
        ),
        *(
            "a.py b.py",
            "a.py new.py",
            "a.py,b.py",
            "src/a.py,src/new.py",
            "$PWD/a.py",
            "${PWD}/a.py",
        ),
        *("app/[id] a.py", "app a.py", 7, []),
    ],
)
def test_a_reservation_that_would_protect_nothing_is_refused(home, monkeypatch, given):
    monkeypatch.chdir(home.project)
    (home.project / "a.py").touch(), (home.project / "b.py").touch()
    (route := home.project / "app" / "[id]").mkdir(parents=True)
    with home.api() as bus:
        with pytest.raises(UsageError):
            bus.reserve(given)
        real = ["app/[id]/page.tsx", "{{name}}/x.py", "app/$postId.tsx", "My Notes/to do.md"]
        assert len(bus.reserve(real)) == 4
        route.rmdir()
        assert len(bus.release(real)) == 4


def in_deleted_folder(home, command, **options):
    return home.run("sh", "-c", f"mkdir gone && cd gone && rmdir ../gone && {command}", **options)


@pytest.mark.parametrize("command", ["register --name ci", "send --to human hi", "list", "doctor"])
@pytest.mark.parametrize("in_session", [False, True])
def test_a_command_that_needs_no_folder_works_in_a_deleted_one(home, command, in_session):
    done = in_deleted_folder(home, f"bus {command}", env=in_session and home.session().env)
    assert (done.returncode, done.stderr) == (0, "") and "Errno" not in done.stdout


@pytest.mark.parametrize(
    "command",
    ["send --to @project hi", "reserve a.py", "delegate --name k x"],
)
def test_a_command_that_needs_the_folder_says_that_it_is_gone(home, command):
    assert "current folder no longer exists" in in_deleted_folder(home, f"bus {command}").stderr


def test_the_log_since_a_time_omits_nothing_after_the_clock_was_set_back(home):
    for number in range(9):
        home.send("human", f"{number}")
    home.sql("UPDATE messages SET ts = ts - 7200000 WHERE id IN (1, 4, 5, 6, 7)")
    assert [message.id for message in home.log(since="10m")] == list(range(2, 10))


@pytest.mark.parametrize("name", ["समीक्षक", "ผู้ตรวจ", "réviseur", "Ἀθηνᾶ"])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_name_keeps_its_marks_however_they_are_stored(home, name, form):
    session = home.session(title := unicodedata.normalize(form, name))
    assert session.info["name"] == title
    for spelling in ("NFC", "NFD"):
        sent = home.send(unicodedata.normalize(spelling, name), "hi")
        assert home.show(sent).to_name == title


def test_a_session_is_reached_by_its_title_as_it_was_typed(home):
    home.session("My API (v2)")
    assert home.show(home.send("My API (v2)", "hi")).to_name == "My-API-v2"


@pytest.mark.parametrize("trouble", ["old git", "GIT_DIR", "relative origin"])
def test_a_project_is_not_taken_for_an_unrelated_one(home, trouble):
    folders = {name: home.root / name / "app" for name in ("ann", "bob")}
    for name, folder in folders.items():
        home.run("git", "init", folder)
        if trouble == "relative origin":
            home.run("git", "-C", folder, "remote", "add", "origin", "../upstream")
        home.bus("register", "--name", name, "--cwd", folder)
    (programs := home.root / "programs").mkdir()
    real = home.run("sh", "-c", "command -v git").stdout.strip()
    # Before 2.31, rev-parse prints an option that it does not know, and goes on.
    (programs / "git").write_text(
        '#!/bin/sh\ncase $4 in --path-format*) echo "$4"; set -- "$1" "$2" "$3" "$5" ;; esac\n'
        f'exec {real} "$@"\n'
    )
    (programs / "git").chmod(0o700)
    env = {
        "old git": {"PATH": f"{programs}:{home.env['PATH']}"},
        "GIT_DIR": {"GIT_DIR": f"{folders['ann']}/.git"},
    }.get(trouble)
    sent = home.bus("send", "--to", "@project", "hi", cwd=folders["ann"], env=env)
    assert sent["message"]["to_name"] == "ann" and "ids" not in sent


def test_a_new_mailbox_is_suggested_only_if_no_name_is_close(home):
    home.register("reviewer")
    assert "bus register" not in home.refusal("send", "--to", "review", "hi")
    assert "bus register" in home.refusal("send", "--to", "ci", "hi")
