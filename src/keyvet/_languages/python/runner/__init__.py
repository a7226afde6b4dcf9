"""The host's side of running Python in the sandbox, and the only part of it that knows the bytes on the wire.

`script` runs a program on a standard input. `session` keeps a program's process to call its functions, helped by
`calls` and `batched_calls`. `relay` runs a suite's process, on a session or on one of the stand-ins in `players`.
`coverage` makes the runs of a search, and `jobs` says what a child is first sent. Other code handles requests
and values only through `requests`, `encoding`, `plain` and `wording`.
"""
