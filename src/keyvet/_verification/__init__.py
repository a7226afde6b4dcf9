"""`keyvet verify`: check a folder that `audit` or `harden` wrote against its certificate.

`command.py` finds the inputs and makes the run again, and `drift.py` names what differs. If new programs are given,
`new_pool.py` measures the folder's suites on those instead.
"""
