"""`keyvet demo`: `command.py` audits the example in `tasks/`, which has one file for each task."""
