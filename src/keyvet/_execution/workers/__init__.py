"""Do batches of work in parallel, on this machine or on a Ray cluster.

A command hands its batches to a backend (`backend`). The local backend gives them to a pool (`pool`) of worker
processes (`worker`), and the Grader keeps such a pool warm. `ray` has the backend for a cluster. `child` starts a
trusted process and exchanges messages with it, for the workers, the Ray client and `keyvet probe` alike.

A worker is trusted. Untrusted code runs only in the sandbox that the worker owns.
"""
