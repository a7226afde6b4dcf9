"""Do a run's batches on a Ray cluster that is already running.

`backend` hands batches to a `scheduler`, which keeps one `actor` on each CPU that it uses. Each actor passes its
batches to a `node` worker, which owns a sandbox. The scheduler runs in a process of its own, reached through `client`,
unless the calling program is already connected to Ray. `messages` has what passes between them all.
`batches` finds what a batch needs of a node, and `calls` sends it there with its stored texts.

Only `scheduler`, `actor` and the client's own process import Ray.
"""
