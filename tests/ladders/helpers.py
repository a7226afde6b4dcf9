"""A small ladder, a scripted proposer and a way to run a loop with them."""

import keyvet
from keyvet.ladders import FunctionRung, Judgement, Ladder
from keyvet.proposers import Reply

REPLIES = ["x", "3", "0", "4", "", Reply("12", "cut_off"), "3", "```\n12\n```", "14", "100", "1000"]


def number_in(attempt):
    return int(attempt.changes["n.txt"])


def is_number(attempt):
    return attempt.changes["n.txt"].strip().isdigit()


def is_even(attempt):
    number = number_in(attempt)
    return Judgement("inconclusive" if number == 0 else "fail" if number % 2 else "pass", f"it is {number}")


def is_large(attempt):
    number = number_in(attempt)
    return Judgement("pass" if number > 9 else "fail", "the secret bound is 9", f"{len(str(number))} digits")


def ladder(owner="me"):
    """A ladder that accepts an even number over 9."""
    rungs = [
        FunctionRung("number", is_number),
        FunctionRung("even", is_even),
        FunctionRung("large", is_large, reveal=False),
    ]
    return Ladder(owner=owner, rungs=rungs, editable=["n.txt"], known_good=[b"10"], known_bad=[b"1"])


class Scripted:
    """A proposer that gives these replies in turn, or raises one that is an error. It keeps its requests."""

    def __init__(self, *replies, name="scripted"):
        self.identity, self.replies, self.requests = {"model": name}, replies, []

    def propose(self, request):
        self.requests.append(request)
        reply = self.replies[request.number] if request.number < len(self.replies) else None
        if isinstance(reply, Exception):
            raise reply
        return reply


def run_loop(out, proposer, custom_ladder=None, prompt="A large even number.", **settings):
    return keyvet.loop(
        custom_ladder or ladder(), proposer=proposer, prompt=prompt, out=out, isolation="landlock", **settings
    )


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
