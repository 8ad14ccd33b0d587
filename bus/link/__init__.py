"""Carries mail between the buses of several machines, through NATS JetStream. See docs/link.md.

A message that is sent to another machine gets a *remote copy* there, and the two are *linked
messages*. `outgoing` puts mail and receipts into numbered *packets*, and `incoming` applies them.

The tables and the protocol have their own names for some of this: `frames` holds packets,
`crossings` holds linked messages, `life` is a database id, and `landed` counts packets received.
"""
