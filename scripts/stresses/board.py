"""`bus board` is killed while cards are moved.

A move that was answered is kept, and any move is whole: the job ends, and both its worker and its
sender are told, or none of these happens. The board comes back on the same port.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from bus import Draft
from tests.board.rig import Served

SIZE = 100
CARDS = 20
COLUMNS = {"completed": "done", "cancelled": "cancelled"}


def run(herd, count):
    home, answered, shown, port = herd.home, {}, {}, 0
    home.register("boss", "worker")

    def move_all(board, moves):
        with suppress(httpx.TransportError):
            for job, column in moves:
                move = {"key": str(job), "column": column, "seen": shown[job]}
                board.ask("POST", "move", json=move).raise_for_status()
                answered[job] = COLUMNS[column]

    with home.api("boss") as boss, home.api("worker") as worker, ThreadPoolExecutor() as person:
        for _ in range(count):
            board = Served(home, "--no-open", "--port", port)
            worker.inbox()
            jobs = boss.post_many([Draft(to="worker", kind="delegate", body="work")] * CARDS)
            worker.claim(lease="1d")
            shown |= {job: boss.card(job).version for job in jobs}
            port, moves = board.port, [(job, herd.rng.choice([*COLUMNS])) for job in jobs]
            move_all(board, moves[:1])  # It is serving by now.
            moving = person.submit(move_all, board, moves[1:])
            herd.pause(0.2)
            herd.kill_one([board.process]).wait()
            moving.result()

    log = home.log()
    ended = {job.id: job.status for job in log if job.is_job and not job.is_unfinished}
    assert answered.items() <= ended.items() and len(answered) >= count, "a move was lost"
    for name in ("boss", "worker"):
        told = Counter(m.reply_to for m in log if m.to_name == name and not m.is_job)
        assert told == Counter(ended.keys()), f"{name} was not told once of each move"
    return f"{len(ended):,} moves, each whole; {len(ended) - len(answered)} were not answered"
