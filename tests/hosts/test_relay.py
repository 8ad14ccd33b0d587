"""hooks/relay.js in Node, with a real resident and a played host."""

import json
import sys

import pytest

from tests.support import tools

HOST = """
import { Relay } from './relay.js'
const [told, woken] = [[], []]
let [isIdle, isDue] = [true, false]
const relay = new Relay({
  name: 'pi',
  role: 'mod',
  facts: () => ({ session_id: 's1', title: 'ann' }),
  hasTools: () => true,
  isIdle: () => isIdle,
  wake: (_, context) => woken.push(context),
  tell: words => told.push(words),
  show: ({ due }) => (isDue = due),
})
const until = async holds => { while (!holds()) await new Promise(go => setTimeout(go, 10)) }
const end = result => (relay.close(), console.log(JSON.stringify(result)))
"""


@pytest.fixture
def folder(home):
    home.bus("install", "pi")
    home.register("ann")
    return home.home / ".pi/agent/extensions/bus"


def play(home, folder, script):
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / "played.js").write_text(HOST + script)
    done = home.run(tools.need("node"), folder / "played.js")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def use_python(folder, path):
    relay = folder / "relay.js"
    relay.write_text(relay.read_text().replace(sys.executable, str(path)))


def test_with_no_resident_an_event_still_comes_after_the_notes_before_it(home, folder):
    python = home.root / "python"
    python.write_text(
        '#!/bin/sh\n[ "$5" = once ] || exit\necho 1\nread -r line\n'
        """case $line in *'"type":"request"'*) sleep 1;; esac\n"""
        f'exec {sys.executable} "$@" <<END\n$line\nEND\n'
    )
    python.chmod(0o700), use_python(folder, python)
    sent = home.send("ann", "hello")
    script = """
        const { context } = await relay.event('prompt', { prompt: 'hi', is_typed: true })
        relay.asking([context])
        relay.answered({})
        await relay.event('end')
        end(context)"""
    assert "> hello" in play(home, folder, script)
    assert home.show(sent).status == "done" and home.errors() == ""


@pytest.mark.parametrize("python", ["/gone/python", "/dev/null/python"])
def test_a_python_that_cannot_start_is_reported_and_stops_nothing(home, folder, python):
    use_python(folder, python)
    script = """
        await relay.event('start', { source: 'startup' })
        relay.note('answer')
        const answer = await relay.event('prompt', { prompt: 'hi' })
        end([told, answer, await relay.call('send', {}, 'c1').catch(error => error.message)])"""
    [told], answer, error = play(home, folder, script)
    assert "bus doctor" in told and answer == {} and error == told


def test_a_nudge_waits_until_the_host_is_idle(home, folder):
    script = """
        await relay.event('prompt', { prompt: '/bus', is_typed: true })
        await relay.event('stop')
        isIdle = false
        const { execSync } = await import('node:child_process')
        execSync('bus send --me bob --to ann knock')
        await until(() => isDue)
        const early = [...woken]
        isIdle = true
        await until(() => woken.length)
        end([early, woken])"""
    home.register("bob")
    early, [context] = play(home, folder, script)
    assert early == [] and "> knock" in context


def test_open_work_is_shown_at_the_next_tool_call_after_a_compaction(home, folder):
    home.send("ann", "still owed", "--kind", "request")
    script = """
        relay.asking([(await relay.event('prompt', { prompt: 'hi', is_typed: true })).context])
        relay.answered({})
        await relay.event('start', { source: 'compact' })
        const ofSubagent = await relay.event('tools', { subagent_id: 's2' })
        end([ofSubagent.context, (await relay.event('tools')).context])"""
    of_subagent, own = play(home, folder, script)
    assert of_subagent is None and "> still owed" in own


def test_an_event_that_outlives_its_host_leaves_no_session_around_other_commands(home):
    (host := home.spawn("true")).wait()
    event = {"hook_event_name": "start", "session_id": "late", "pid": host.pid}
    once = [sys.executable, "-c", "import bus.resident as r; r.main('opencode', 'once')"]
    assert home.run(*once, input=json.dumps({"id": 0, "event": event}) + "\n").returncode == 0
    assert (home.agent("late").pid, home.agent("late").status) == (host.pid, "dead")
