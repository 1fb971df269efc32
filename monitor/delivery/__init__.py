"""Event delivery: the outbox has a queue and a worker per receiver, which sends over HTTP."""
