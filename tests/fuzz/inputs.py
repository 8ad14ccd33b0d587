"""Makes odd inputs, and checks that a refusal names the next step."""

import re

from hypothesis import strategies as st

from bus import BusError

NUMBERS = st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False)


def trees(keys, leaves):
    return st.recursive(
        leaves | st.booleans() | NUMBERS | st.text(max_size=8),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
        max_leaves=10,
    )


SIGNS = st.text("*?[]{},.!^-/~$@:#%\\'\"\0\n a1é", max_size=10)
ANYTHING = trees(SIGNS, st.none() | SIGNS)


def mangled(document):
    """A good document with one part replaced, which gets further into a parser than noise does."""
    if isinstance(document, dict):
        parts = [mangled(v).map(lambda new, k=k: document | {k: new}) for k, v in document.items()]
    elif isinstance(document, list):
        parts = [mangled(document[-1]).map(lambda new: [*document[:-1], new])]
    else:
        parts = [SIGNS.map(lambda signs: f"{document}{signs}"), SIGNS]
    return st.one_of(*parts, ANYTHING)


def or_refusal(function, *arguments):
    try:
        return function(*arguments)
    except BusError as error:
        assert re.search(";|must be|write|say ", str(error)), "it names no next step"
        return None
