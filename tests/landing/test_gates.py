"""What each gate finds in a commit, and what it leaves alone."""

import pytest

from bus.workers.landing import gates
from bus.workers.landing.gates.base import Change
from tests.workers.project import Repository

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\\n" + "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUA" * 2
MARKERS = "printf '<<<<<<< ours\\na\\n=======\\nb\\n>>>>>>> theirs\\n'"


def found(home, change, before=":", then=":"):
    repository = Repository(home)
    repository.sh(f"{before}; git add -A; git commit -qm x --allow-empty; {change}; commit; {then}")
    found = gates.findings(Change(str(home.project), "HEAD~", "HEAD"))
    return {str(finding): finding for finding in found}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (f"{MARKERS} > a", "a: it has conflict markers"),
        (f"{MARKERS} | sed 's/$/\\r/' > a", "a: it has conflict markers"),
        ("echo '>>>>>>>>>>>> theirs' >> first.txt", "first.txt: it has conflict markers"),
        (f"{MARKERS} > a; echo 'a -diff' > .gitattributes", "a: it has conflict markers"),
        ("ln -s $PWD/first.txt a", "a: it is a link to /"),
        ("ln -s ../project/node_modules node_modules", "node_modules: it is a link to ../"),
        ("mkdir d; ln -s nothing/../../../x d/a", "d/a: it is a link"),
        ("ln -s . here; ln -s here/.. up", "up: it is a link"),
        ("ln -s .git/config a", "a: it is a link"),
        ("rm first.txt; ln -s /etc/hosts first.txt", "first.txt: it is a link"),
        ("echo A=1 > .env", ".env: a file of that name"),
        ("mkdir api; echo A=1 > api/.env.production", "api/.env.production: a file of"),
        (f"printf -- '{KEY}' > notes", "notes: it holds a private key"),
        (f'printf %s \'{{"private_key": "{KEY}"}}\' > a.json', "a.json: it holds a private"),
        ("head -c 10000001 /dev/zero > big", "big: it is a new file of 10.0 MB"),
    ],
)
def test_a_gate_finds(home, change, words):
    [(said, finding)] = found(home, change).items()
    assert said.startswith(words) and finding.goes_back == (not words.startswith("big"))


@pytest.mark.parametrize(
    ("before", "change"),
    [
        (":", "printf 'Title\\n=======\\n>>> 1 + 1\\n' > a.rst"),
        (f"{MARKERS} > a", "echo more >> a"),
        (f"{MARKERS} > a", "mv a b"),
        (":", "mkdir d; ln -s ../first.txt d/a; ln -s not-built-yet b"),
        ("ln -s /etc/hosts a", "touch b"),
        (":", "echo A= | tee .env.example .env.local.sample .envrc environment.py; touch .env"),
        ("echo A=1 > .env", "echo B=2 >> .env"),
        (":", "echo 'if \"-----BEGIN RSA PRIVATE KEY-----\" in text:' > a.py"),
        (":", "head -c 10000000 /dev/zero > big"),
        ("head -c 10000001 /dev/zero > big", "mv big large"),
    ],
)
def test_no_gate_finds_fault_with(home, before, change):
    assert found(home, change, before) == {}


@pytest.mark.parametrize(
    ("users", "is_found"),
    [("mkdir a; touch a/mine", True), ("echo mine > a", True), ("echo new > a", False)],
)
def test_a_new_file_must_not_replace_an_ignored_one_of_the_users(home, users, is_found):
    back = f"git rm -q a; echo a > .git/info/exclude; {users}"
    assert bool(found(home, "echo new > a", then=back)) == is_found


def test_a_sample_that_is_renamed_and_filled_in_is_a_new_secret(home):
    assert found(home, "mv .env.example .env; echo KEY=1 >> .env", "seq 50 > .env.example")
