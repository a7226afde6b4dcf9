"""A stand-in for a model, for the tests of the commands that ask one."""


class Scripted:
    """A proposer that gives its replies by the request's number, and raises any that is an exception."""

    def __init__(self, *replies, model="toy"):
        self.identity = {"model": model}
        self.replies = replies
        self.requests = []

    def propose(self, request):
        self.requests.append(request)
        reply = self.replies[request.number]
        if isinstance(reply, Exception):
            raise reply
        return reply
