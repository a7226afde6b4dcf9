"""Find the entry point of a task that comes as bare assertions, and so names none."""

from msgspec.structs import replace

from keyvet._core.tasks import Task
from keyvet._languages.python.suites.entry import most_missed
from keyvet._languages.python.suites.plan import plan_suite


def with_entry_point(task: Task) -> Task:
    """The task with an entry point, if there is a name that every one of its suites needs from the program.

    The name helps to pick the program out of a model's reply.
    """
    if task.entry_point:
        return task
    tests = [suite.test for suite in task.suites if suite.test]
    name = most_missed(tests)
    if name and all(name in plan_suite(test, task).program_names for test in tests):
        return replace(task, entry_point=name)
    return task
