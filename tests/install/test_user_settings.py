"""The user's own config.toml."""

import pytest

from bus import install
from bus.install import doctor


def test_options_go_into_the_users_file_with_its_comments_kept(home, settings):
    home.configure("# mine\n[budget]\nturns = 5 # few\n")
    home.bus("install", "--always-wake"), install.install()
    assert "turns = 5 # few" in (home.home / ".config/bus/config.toml").read_text()
    agent = home.session().info
    assert (agent["armed"], agent["budget"]) == (True, 5)
    home.bus("install", "--no-always-wake")
    assert not home.session().info["armed"]
    install.uninstall()
    assert "turns = 5 # few" in (home.home / ".config/bus/config.toml").read_text()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("always_wake = yes", "line 1"),
        ("alwayswake = true", "unknown key alwayswake"),
        ('notify = "say"', "notify must be a list"),
        ("[budget]\nrefill = 'often'", "budget.refill"),
        ("[budget.agents]\nbob = 3", "budget.agents.bob must be a table"),
    ],
)
def test_a_broken_settings_file_is_named_and_mail_still_flows(home, content, cause):
    home.configure(content)
    bob = home.session("bob")
    assert cause in bob.started["systemMessage"]
    assert cause in str(doctor.examine())
    home.send("bob", "hi")
    assert "> hi" in bob.prompt().context


def test_settings_saved_on_windows_are_read_and_edits_apply_at_the_next_prompt(home):
    bob = home.session("bob")
    home.configure("\ufeff\r\n[budget]\r\nturns = 7\r\n")
    bob.prompt()
    assert bob.info["budget"] == 7


def test_settings_in_another_encoding_are_refused_by_name(home):
    home.configure("")
    (home.home / ".config/bus/config.toml").write_text("tmux_wake = true", encoding="utf-16")
    assert "save it as UTF-8" in home.refusal("install", "claude")
