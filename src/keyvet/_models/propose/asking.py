"""Put many requests to one proposer, several at once."""

import queue
import threading
from collections.abc import Callable, Sequence

from keyvet._models.proposers.protocol import Reply, Request
from keyvet._models.proposers.session import Session, Shortage, Spent

Answer = Reply | Shortage


def ask_all(
    session: Session, requests: Sequence[Request], at_once: int, progress: Callable[[int, int], object]
) -> list[Answer]:
    """After an error nothing new is asked, but the replies under way are awaited, so that they are recorded."""
    answers: dict[int, Answer] = {at: reply for at, each in enumerate(requests) if (reply := session.recall(each))}
    waiting = (at for at in range(len(requests)) if at not in answers)
    results: queue.SimpleQueue[tuple[int, Answer | BaseException]] = queue.SimpleQueue()
    failure: BaseException | None = None
    under_way = 0
    while True:
        progress(len(answers), len(requests))
        while not failure and under_way < at_once and (at := next(waiting, None)) is not None:
            under_way += 1
            job = session, requests[at], at, results
            if at_once == 1:  # a proposer of the user's may be tied to its thread
                _ask(*job)
            else:  # not a pool, which at exit would make Ctrl-C wait for every reply
                threading.Thread(target=_ask, args=job, daemon=True).start()
        if not under_way:
            break
        at, result = results.get()
        under_way -= 1
        if isinstance(result, BaseException):
            failure = failure or result
        else:
            answers[at] = result
    if failure:
        raise failure
    return [answers[at] for at in range(len(requests))]


def _ask(
    session: Session, request: Request, at: int, results: queue.SimpleQueue[tuple[int, Answer | BaseException]]
) -> None:
    try:
        results.put((at, session.ask(request)[0]))
    except Spent as spent:
        results.put((at, spent.shortage))
    except BaseException as error:
        results.put((at, error))
