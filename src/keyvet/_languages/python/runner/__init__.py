"""The host's side of running Python in the sandbox, and the only part of the host that knows the bytes on the wire.

There are four ways to run. `script` runs a program on a standard input. `session` keeps a program's process alive to
call its functions, and `batched_calls` speeds that up for long tables. `suite_relay` runs a suite's own process against
one of the `responders`, which is usually a session. `coverage` makes the runs of an input search, and `tracing`
runs one script with coverage. `messages` has what these send to a program's process.

Other packages treat requests and values as opaque bytes, and handle them through `requests`, `encoding` and `display`.
"""
