"""Kill writers in the middle of their work, and check that nothing is lost or doubled.

In each round three processes write to one scope, and one gets SIGKILL during an `add` or
`add_many`, an import, a `settle`, a worker's `background()`, a `forget`, a `move` or a migration.
The point is a random statement, commit or time in the call, and a kill counts only if the call had
not returned. The seed chooses the points and the messages, and the scheduler decides the rest.
Batches are cut to four messages and leases to half a second, so that kills also fall between
batches.

`make kills` uses a temporary file and a throwaway PostgreSQL server. Given a URL, the run creates
its own schemas on that server and drops them afterwards.
"""
