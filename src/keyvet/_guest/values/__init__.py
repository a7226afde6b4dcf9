"""How values cross between a suite and the program that it tests.

A program that shared a process with its suite could read the expected values. So the two run in separate processes,
and this package makes that look like one. It is used at both ends, and the host uses `codec` to read values too.

The conversation (`conversation`)
    The suite sends a request, such as "call `f` with these arguments", and waits for the reply. The program may first
    send requests of its own, to call a function that it was given, and these nest to any depth. So only one side runs
    at a time, and a message can bring the other side up to date with all that has happened since the last.

Copies (`codec`, `library_types`, `dataframes`)
    Plain data crosses as a copy, in JSON. Most calls need nothing more. Such a value stands alone, which means that it
    can be understood without the messages before it, so the host can store, compare, show and replay it.

Shared mutable objects (`shared_objects`, `suite_classes`)
    A copy is not enough when the program sorts its argument in place, returns the same list twice, or keeps a list that
    the suite changes later. So both sides number each mutable object that crosses, and each keeps a snapshot of it.
    Before a side hands over, it sends the new contents of the objects that differ from their snapshots, and the other
    side refills its own in place. An object is forgotten as soon as a side no longer refers to it. Objects of the
    suite's own classes, such as list nodes, are shared in this way with their attributes.

Handles (`handles`)
    Any other object, such as a function, a generator or an instance of the program's class, stays where it is. It is
    "lent" under a name, its "target". The other side gets a handle, which turns each operation into a request.

Exceptions (`errors`)
    An exception crosses as a description, and is raised again as a class of the same name and ancestry. It is marked
    as foreign, so that the program cannot pass one off as the suite's own skip or exit.

The state of the process (`process_state`)
    Environment variables, the working folder, seeds and global variables that the suite sets go with its next message.

Why the expected values never reach the program
    The program gets only what the suite passes to it. `assert f(x) == expected` sends `x`, and the comparison is made
    in the suite's process. That holds when the result is a handle, too: the suite does not send `expected` to the
    program's `__eq__`, but asks for the plain values that the object equals, and compares those. What the program may
    do with a handle to one of the suite's objects is decided in `suite.permissions`, which keeps it from reaching a
    function's globals or a generator's frame. And the suite trusts nothing that it receives: decoding builds data of
    known types, and runs no code that the sender chose.
"""
