"""The entry point of a task that comes as bare assertions."""

from msgspec.structs import replace

from keyvet._core.tasks import Task
from keyvet._languages.python.suites.entry import most_missed
from keyvet._languages.python.suites.plan import plan_suite


def with_entry_point(task: Task) -> Task:
    """It is named only if every suite needs it. A program is picked out of a reply best by its name."""
    tests = [suite.test for suite in task.suites if suite.test]
    name = None if task.entry_point else most_missed(tests)
    is_needed = name and all(name in plan_suite(test, task).program_names for test in tests)
    return replace(task, entry_point=name) if is_needed else task
