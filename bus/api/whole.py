"""All parts of the API in one class. The mail commands use only their part, to start sooner."""

from bus.api.cards import CardsApi
from bus.api.jobs import WorkApi
from bus.api.morning import MorningApi
from bus.api.reaching import ReachingApi


class Bus(WorkApi, ReachingApi, CardsApi, MorningApi):
    """One caller's connection to a bus. Use one for each thread.

        with Bus(me="ci") as bus:
            sent = bus.send("reviewer", "main is red", kind="request")
            answer = bus.wait(sent, timeout="10m").messages[0]

    Every change is durable when its method returns. Every error is a `BusError`.
    """
