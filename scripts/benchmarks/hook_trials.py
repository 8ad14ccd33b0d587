"""One trial for each hook, with the command that `bus install` gave the host."""

import json
import uuid
from functools import partial
from string import Template

from bus.wake import nudge
from scripts.benchmarks.timing import Trial, fresh_words, run
from tests.support.home import Home, HookedSession, Output, Transcript

_NO_OUTAGE = {"error": "invalid_request"}  # An outage would leave the next trial `limited`.
_TOOL_CALL = {"tool_calls": [{"tool_name": "Read", "tool_input": {}, "tool_response": {}}]}


class InstalledSession(HookedSession):
    """Runs the installed plugin's hooks, keeps a transcript, and notes how long the last took."""

    def hook(self, event: str, **fields: object) -> Output:
        plugin = self.home.home / ".claude" / "skills" / "bus"
        if not plugin.exists():
            run(self.home, "bus", "install", "claude")
        if not self.transcript:
            self.rows = Transcript(self)
        self.table = json.loads((plugin / "hooks" / "hooks.json").read_bytes())["hooks"]
        hook = self.table[event][0]["hooks"][0]
        words = [hook["command"], *hook["args"]]
        argv = [Template(word).safe_substitute(CLAUDE_PLUGIN_ROOT=plugin) for word in words]
        self.took, printed = run(
            self.home, *argv, stdin=self.payload(event, **fields), env=self.env
        )
        output = Output(json.loads(printed or "{}"))
        if output.context:
            self.rows.attach(output.context)
            self.rows.add("assistant")
        assert self.home.errors() == ""
        return output


class Hooks:
    """Between trials the session is idle and has no mail. A scale run fills `behind`'s mailbox."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.session = InstalledSession(home, "hooked", armed=True)
        self.behind = InstalledSession(home, "behind")
        home.register("peer")
        self.behind.monitor()  # A real session has one, which keeps the database open.

    def in_shell(self) -> dict[str, Trial]:
        return {
            "PostToolBatch, no mail": self.quiet_tool_call,
            "PreToolUse, nothing reserved": partial(self.edit, is_reserved=False),
        }

    def in_python(self) -> dict[str, Trial]:
        trials = {
            "SessionStart": lambda: self._start_and_end()[0],
            "SessionStart after /clear": self.clear,
            "UserPromptSubmit, no mail": self.prompt,
            "UserPromptSubmit, a wake with one message": self.wake,
            "PostToolBatch, one message": lambda: self.mid_turn(self.session)[0],
            "PostToolBatch, its receipt": lambda: self.mid_turn(self.session)[1],
            "PreToolUse, a reserved file": partial(self.edit, is_reserved=True),
            "PostToolUse of the skill": self.skill,
            "PermissionRequest": partial(self._becomes, "blocked", "PermissionRequest"),
            "Notification": partial(self._becomes, "blocked", "Notification"),
            "Stop, no mail": partial(self._becomes, "idle", "Stop"),
            "Stop, one message": self.stop_with_mail,
            "StopFailure": partial(self._becomes, "idle", "StopFailure", **_NO_OUTAGE),
            "SessionEnd": lambda: self._start_and_end()[1],
        }
        missing = set(self.session.table) - {name.replace(",", " ").split()[0] for name in trials}
        assert not missing, f"these hooks have no trial: {missing}"
        return trials

    def _mail(self, session: InstalledSession):
        self.home.sql("UPDATE agents SET budget_full_at = 0, wakes = 0 WHERE name = 'hooked'")
        with self.home.api("peer") as bus:
            return bus.send(session.title, fresh_words())

    def _end_turn(self, message=None) -> float:
        """Returns the time of the hook before this one."""
        took = self.session.took
        assert not self.session.stop()
        assert message is None or self.home.show(message.id).status == "done"
        return took

    def quiet_tool_call(self) -> float:
        self.session.prompt()
        assert not self.session.hook("PostToolBatch", **_TOOL_CALL)
        return self._end_turn()

    def mid_turn(self, session: InstalledSession) -> tuple[float, float]:
        message = self._mail(session)
        assert message.body in session.hook("PostToolBatch", **_TOOL_CALL).context
        delivery = session.took
        assert not session.hook("PostToolBatch", **_TOOL_CALL)
        assert self.home.show(message.id).status == "done"
        receipt = session.took
        session.hook("StopFailure", **_NO_OUTAGE)  # Unlike Stop, it hands over no backlog.
        return delivery, receipt

    def edit(self, *, is_reserved: bool) -> float:
        path = str(self.home.project / "notes.md")
        if is_reserved:
            with self.home.api("peer") as bus:
                bus.reserve(path)
        output = self.session.hook("PreToolUse", tool_name="Edit", tool_input={"file_path": path})
        assert ("peer" in str(output)) == is_reserved
        with self.home.api("peer") as bus:
            bus.release()
        return self.session.took

    def prompt(self) -> float:
        assert not self.session.prompt()
        assert self.home.agent("hooked").activity == "busy"
        return self._end_turn()

    def wake(self) -> float:
        message = self._mail(self.session)
        assert message.body in self.session.prompt(nudge.WORDS).context
        return self._end_turn(message)

    def stop_with_mail(self) -> float:
        self.session.prompt()
        message = self._mail(self.session)
        assert message.body in self.session.stop().context
        return self._end_turn(message)

    def skill(self) -> float:
        self.home.sql("UPDATE agents SET armed = 0 WHERE name = 'hooked'")
        # The hook waits for a listener, which a real session has by then.
        with self.home.api("hooked") as bus, bus.store.signals.listen(bus.me.agent_id, "monitor"):
            self.session.hook("PostToolUse", tool_name="Skill", tool_input={"skill": "bus"})
        assert self.home.agent("hooked").armed
        return self.session.took

    def _becomes(self, activity: str, event: str, **fields: str) -> float:
        self.session.prompt()
        self.session.hook(event, **fields)
        assert (now := self.home.agent("hooked").activity) == activity, (event, now)
        return self._end_turn()

    def clear(self) -> float:
        self.session.hook("SessionEnd", reason="clear")
        self.session.id, self.session.transcript = str(uuid.uuid4()), None
        self.session.hook("SessionStart", source="clear")
        assert self.home.agent("hooked").session_id == self.session.id
        return self.session.took

    def _start_and_end(self) -> tuple[float, float]:
        session = InstalledSession(self.home, None)
        start = session.took
        assert self.home.agent(session.id).status == "live"
        session.hook("SessionEnd", reason="prompt_input_exit")
        assert self.home.agent(session.id).status == "dead"
        session.crash()
        return start, session.took
