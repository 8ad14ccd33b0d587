"""The user's settings, and a project's."""

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from bus import UsageError, text
from bus import settings as user_settings
from bus.workers import project
from tests.fuzz.inputs import mangled, or_refusal


def test_a_projects_settings_are_read_or_refused(home):
    chosen = {"setup": "npm ci", "check_timeout": "5m", "checks": {"test": "make test"}}
    tables = mangled(chosen).filter(
        lambda table: isinstance(table, dict) and "None" not in str(table)
    )
    odd = st.sampled_from(["check_timeout = 1979-05-27", "check_timeout = nan", "[[checks]]"])

    @given((tables.map(tomlkit.dumps) | odd | st.text()).map(str.encode) | st.binary())
    def fuzz(content):
        (home.project / project.SETTINGS).write_bytes(content)
        file = or_refusal(project.read, str(home.project), project.SETTINGS)
        if file and (found := or_refusal(project.settings_in, file)):
            assert text.milliseconds(found.check_timeout) > 0
            for command in [*found.checks.values(), *[found.setup] * (found.setup is not None)]:
                assert command.strip() and "\0" not in command

    fuzz()


def test_a_no_break_space_that_spoils_bus_toml_is_named(home):
    file = project.File(home.project / project.SETTINGS, 'setup =\xa0"npm ci"')
    with pytest.raises(UsageError, match="no-break space"):
        project.settings_in(file)


def test_a_settings_file_is_read_or_refused(home):
    budget = {"turns": 1, "refill": "2m", "ceiling": 3}
    chosen = {"always_wake": True, "notify": ["a"], "budget": budget | {"agents": {"ann": budget}}}
    tables = mangled(chosen).filter(
        lambda table: isinstance(table, dict) and "None" not in str(table)
    )

    @given(tables.map(tomlkit.dumps) | st.text())
    def fuzz(content):
        home.configure(content)
        if loaded := or_refusal(user_settings.load):
            assert loaded.budget.refill > 0 and loaded.budget.turns >= 0

    fuzz()
