"""Steps that several promises share."""

import re
import time
import uuid

from tests.support.home import wait_until
from tests.support.hosts.model import Call, Shell
from tests.support.mock_model import ApiError


def fresh(words):
    """Sessions are shared, so each test needs words that no earlier one has used."""
    return f"{words}-{uuid.uuid4().hex[:6]}"


def in_turn(model, words, *steps):
    """Answers with one step after another, from the first request that newly shows the words.

    A step is a reply, an error to raise, or a function of the request that returns a reply.
    """
    remaining = list(steps)

    def reply(request):
        has_begun = len(remaining) < len(steps) or words in request.new_text
        step = remaining.pop(0) if has_begun and remaining and request.is_turn else None
        if isinstance(step, ApiError):
            raise step
        return step(request) if callable(step) else step

    model.rules[:] = [("", reply)]


def mail_during(agent, reply, *bodies, **options):
    """Starts a turn whose first request is answered with `reply`, once the mail has been sent.

    Returns the time before the turn, and the mail's ids.
    """
    prompt, name, sent, since = fresh("work"), agent.name, [], time.time()

    def send(_):
        with agent.lab.api() as bus:
            sent.extend(bus.send(name, body, **options).id for body in bodies)
        return reply

    in_turn(agent.model, prompt, send)
    agent.type(prompt)
    wait_until(lambda: len(sent) == len(bodies), "the mail to be sent", 60)
    return since, sent


def fail_a_turn(agent):
    """Runs a turn that ends in an API error, and returns its first request."""
    prompt, error = fresh("try"), fresh("broken")
    in_turn(agent.model, prompt, *(ApiError(error) for _ in range(10)))  # A host may try again.
    agent.type(prompt)
    agent.wait_for_screen(error)
    wait_until(agent.is_ready, "the turn to end")
    agent.model.rules.clear()
    return agent.request(prompt)


def all_requests(agent, since):
    """Returns the requests since then. A prompt goes last, behind any nudge that was on its way."""
    agent.wait_until_idle()
    agent.type(last := fresh("enough"))
    end = agent.request(last).at
    return [request for request in agent.requests(since) if request.at < end]


def replying(words):
    """A step that answers the model's last job or request, in the way that its frame names."""

    def reply(request):
        ways = re.findall(r"with: (?:(\w+_reply), id|bus reply) (\d+)", request.all_text)
        tool, number = ways[-1]
        return (
            Call(tool, id=int(number), body=words) if tool else Shell(f"bus reply {number} {words}")
        )

    return reply
