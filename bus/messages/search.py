"""Finds the messages that hold some words, with an index that only searches and `gc` add to.

The index says which blocks of eight ids have which runs of three characters. It only rules
blocks out: the same conditions test the rest, and all that is newer than the index. So a send
does nothing for it, and results do not depend on how far it has got. It does not serve a
search by agent, or for words that all have fewer than three characters.
"""

import time
from contextlib import closing, suppress
from itertools import groupby
from typing import Any

from bus.errors import StoreError
from bus.store.database import Store, array, queries

SQL = queries(__file__)

WORTH_INDEXING = 10_000
"""Fewer messages than this are scanned in a few milliseconds."""

_MOST_WORDS = 32
_MOST_TRIGRAMS = 48
_STEP = 50_000  # Characters that one transaction adds, about.
_LONGEST = 50_000  # A block with more text is not indexed, and every search reads it.
_ALWAYS = "\t\t\t"  # Stands for such a block's text. No word has a tab.
_LOCK_TIMEOUT = 0.05


def conditions(store: Store, words: str, values: dict[str, Any]) -> list[str]:
    """Returns an SQL condition for each word, and adds their parameters to `values`."""
    return [
        _containing(store, word, f"word{index}", values) for index, word in enumerate(_split(words))
    ]


def _split(words: str) -> list[str]:
    return words.split()[:_MOST_WORDS]


def _containing(store: Store, word: str, name: str, values: dict[str, Any]) -> str:
    if word.isascii():  # LIKE folds the case of ASCII only.
        literal = word.replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_")
        values[name] = f"%{literal}%"
        return f"(body LIKE :{name} ESCAPE '\\' OR subject LIKE :{name} ESCAPE '\\')"
    store.connection.create_scalar_function("casefold", lambda *words: str(*words).casefold(), 1)
    values[name] = word.casefold()
    return f"instr(casefold(concat_ws(' ', subject, body)), :{name})"


def in_index(
    store: Store, words: str, where: str, order: str, values: dict[str, Any]
) -> tuple[list[int], int]:
    """Returns the first matches that the index covers, and the id from which to scan for others.

    They are in no order, and may be a few more than the limit.
    """
    trigrams = _trigrams(words)
    if not trigrams or not (start := store.value(SQL["unindexed"])):
        return [], 0
    every = " AND ".join('"' + each.replace('"', '""') + '"' for each in trigrams)
    query = SQL["candidates"].format(conditions=where, order=order)
    return store.column(query, trigrams=f'({every}) OR "{_ALWAYS}"', **values), start


def _trigrams(words: str) -> list[str]:
    folded = [word.casefold() for word in _split(words) if "\0" not in word]
    runs = (word[at : at + 3] for word in folded for at in range(len(word) - 2))
    return list(dict.fromkeys(runs))[:_MOST_TRIGRAMS]


def index_for_next_time(store: Store, words: str) -> None:
    """Indexes for a second at most, if that would have sped up a search for these words.

    It gives up where the database is busy or cannot be written. Call it outside a transaction.
    """
    with store.read():
        start = store.value(SQL["unindexed"])
        backlog = store.value(SQL["backlog"], start=start, limit=WORTH_INDEXING)
    if backlog == WORTH_INDEXING and _trigrams(words):
        deadline = time.monotonic() + 1
        with suppress(StoreError), Store(store.path, timeout=_LOCK_TIMEOUT) as writer:
            while _add_some(writer) and time.monotonic() < deadline:
                pass


def finish_index(store: Store) -> None:
    """Brings the index up to date, if a search has begun one. Call it outside a transaction."""
    with store.read():
        is_begun = store.value(SQL["unindexed"])
    while is_begun and _add_some(store):
        pass


def _add_some(store: Store) -> bool:
    """Returns whether it added any. It reads without the write lock, so that senders get in."""
    with store.read():
        generation, start = store.generation, store.value(SQL["unindexed"])
        blocks = _next_blocks(store, start)
    if not blocks:
        return False
    with store.write(durable=False):
        if (generation, start) != (store.generation, store.value(SQL["unindexed"])):
            return False  # It was restored, or another process is at this work.
        store.connection.executemany(SQL["add"], blocks)
    return True


def _next_blocks(store: Store, start: int) -> list[dict[str, Any]]:
    blocks, room = [], _STEP
    values = {"start": start, "longest": _LONGEST}
    with closing(store.connection.execute(SQL["texts"], values)) as rows:
        for block, its_rows in groupby(rows, lambda row: row[0]):
            words = _words_of([text for _, text in its_rows])
            blocks.append({"block": block, "words": words})
            if (room := room - len(words) - 100) < 0:  # An empty block takes time too.
                break
    return blocks


def _words_of(texts: list[str | None]) -> str:
    if None in texts:
        return _ALWAYS
    whole = " ".join(filter(None, texts)).casefold().replace("\0", " ")
    words = " ".join(dict.fromkeys(whole.split()))
    return words if len(words) <= _LONGEST else _ALWAYS


def forget(store: Store, deleted: list[int]) -> None:
    """Drops from the index the blocks that the deletion of these messages has emptied."""
    if store.value(SQL["unindexed"]):
        store.run(SQL["drop_emptied"], ids=array(deleted))
