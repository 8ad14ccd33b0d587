"""Delivery classes: when a message is delivered, and whether it may wake its recipient.

The column that stores the class is named `lane`, and so are the variables that hold one.
"""

QUIET = 0  # Delivered only with a prompt or with other mail.
LOW = 1  # Also at the end of a turn.
NORMAL = 2  # Also wakes an armed agent.
HIGH = 3  # Also mid-turn, like all that follow.
ANSWER = 4  # Something the recipient is waiting for, so it wakes an unarmed agent too.
JOB = 5  # Spends none of the budget but its ceiling.
OUTCOME = 6  # Both of the last two.

ALL = tuple(range(7))
MID_TURN = (HIGH, ANSWER, JOB, OUTCOME)
TURN_END = (LOW, NORMAL, *MID_TURN)
WAKING = (NORMAL, *MID_TURN)
AWAITED = (ANSWER, OUTCOME)
WORK = (JOB, OUTCOME)

BY_URGENCY = {"high": HIGH, "normal": NORMAL, "low": LOW, "quiet": QUIET}
