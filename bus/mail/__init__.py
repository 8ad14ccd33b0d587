"""The rules of mail. Functions that change anything expect the caller's write transaction.

A message's life    sending, post -> claims, reading -> endings; settle, for what nobody ends
When it is due      lanes, due, budget
Who is who          agents, sessions, addressing, places, processes, macos, remote
Looking on          history, waiting, outlook, roster
Beside mail         attention, reservations, cards
"""
