"""The proposer that calls a model behind an OpenAI-compatible address.

The `openai` package makes the calls, and tries again after a status that may pass. `server_answers` says what an answer
means. This module acts on that: it asks again after a reply that the server broke off, fits the limit on tokens to what
the server allows, bounds the time of the whole call, and hides credentials.
"""

import base64
import dataclasses
import os
import queue
import re
import threading
import time
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from keyvet._core.errors import InputError, ProposerError
from keyvet._models.proposers.protocol import (
    DEFAULT_TIMEOUT,
    Reply,
    ReplyEnding,
    Request,
    SettingError,
    check_number,
)
from keyvet._models.proposers.secrets import HIDDEN, without_secrets
from keyvet._models.proposers.server_answers import NEW_LIMIT, OLD_LIMIT, Cause, Failure, read_completion, read_error

KEY_VARIABLE = "OPENAI_API_KEY"
# Without some limit, a budget could not bound a reply.
DEFAULT_MAX_TOKENS = 4096
DEFAULT_RETRIES = 4
# The package waits no longer than this for a Retry-After.
MAX_RETRY_WAIT = 120
MAX_QUOTED = 500
# Seconds before a reply that was broken off is asked for again. The wait doubles each time, as the package's own does.
FIRST_WAIT = 0.5
MAX_WAIT = 8.0
# A server may first name its longest reply, and then what the prompt leaves of its context.
MAX_LOWER_LIMITS = 2
_OWN_FIELDS = ("model", "messages", "stream", "n", "seed", OLD_LIMIT, NEW_LIMIT)


class Endpoint:
    """A proposer that calls a model behind an OpenAI-compatible address.

    `url` is the base address, such as http://localhost:8000/v1. There is no default.
    The key is read from the variable `key_variable`; left out, from OPENAI_API_KEY if that is set.
    `extra` holds more fields for the request's body. `timeout` is for each try, in seconds.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        key_variable: str | None = None,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        temperature: float | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        extra: Mapping[str, Any] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        retries: int = DEFAULT_RETRIES,
    ) -> None:
        if find_spec("openai") is None:
            raise InputError("an endpoint needs the package openai: pip install openai")
        if not isinstance(model, str) or not model.strip():
            raise InputError("an endpoint needs the name of a model")
        check_number("max_tokens", max_tokens, whole=True)
        check_number("timeout", timeout)
        check_number("retries", retries, whole=True, may_be_zero=True)
        given = {"temperature": temperature, "top_p": top_p, "seed": seed}
        settings = {name: value for name, value in given.items() if value is not None}
        for name, value in settings.items():
            check_number(name, value, whole=name == "seed", may_be_zero=True)
        for name in extra or ():
            if name in _OWN_FIELDS:
                raise InputError(f"keyvet sets the field {name!r} itself, so it cannot be an extra one")
        self._address = _ServerAddress(url)
        self._key_variable = key_variable or KEY_VARIABLE
        self._key = _read_key(self._key_variable, is_needed=key_variable is not None)
        self._secrets = [self._key, *self._address.credentials]
        self._model = model
        self._max_tokens = max_tokens
        self._settings = settings | dict(extra or {})
        self._timeout = timeout
        self._retries = retries
        # Local servers may pass over the new name in silence, whereas a model that wants it says so.
        self._limit_name = OLD_LIMIT

    @property
    def identity(self) -> dict[str, Any]:
        settings = {OLD_LIMIT: self._max_tokens, **self._settings}
        return {"kind": "endpoint", "url": self._address.shown, "model": self._model, "settings": settings}

    def propose(self, request: Request) -> Reply:
        import openai

        # The package's time-out is for each read, and leaves out the waits between tries.
        seconds = request.seconds or (self._timeout + MAX_RETRY_WAIT) * (self._retries + 1)
        try:
            with openai.OpenAI(
                base_url=self._address.base,
                default_query=self._address.query,
                api_key=self._key or "absent",  # or the package would look for one of its own
                max_retries=self._retries,
                timeout=self._timeout,
            ) as client:
                return _call_with_timeout(seconds, lambda: self._ask(client, request))
        except (openai.APITimeoutError, TimeoutError):
            raise ProposerError(f"{self._address.shown} gave no answer in time") from None
        except openai.OpenAIError as error:
            cause = self._quote(error.__cause__ or error)
            raise ProposerError(f"{self._address.shown} could not be reached: {cause}") from None

    def _ask(self, client: Any, request: Request) -> Reply:
        """Send a request until it has a reply, or nothing is left to try."""
        name = self._limit_name
        limit: int | None = min(self._max_tokens, request.max_tokens or self._max_tokens)
        retried = lowered = 0
        while True:
            answer = self._post(client.with_options(max_retries=self._retries - retried), request, name, limit)
            if isinstance(answer, Reply):
                if name == NEW_LIMIT:
                    self._limit_name = name
                return dataclasses.replace(answer, text=without_secrets(answer.text, *self._secrets))
            if answer.cause is Cause.LIMIT_RENAMED and name == OLD_LIMIT:
                name = NEW_LIMIT
            elif answer.cause in (Cause.LIMIT_TOO_LARGE, Cause.PROMPT_OR_LIMIT) and limit is not None:
                # With no limit, the server keeps to its own, which it has just said is the lower of the two.
                is_worth_trying = answer.room is not None and answer.room < limit and lowered < MAX_LOWER_LIMITS
                limit = answer.room if is_worth_trying else None
                lowered += 1
            elif answer.cause is Cause.INTERRUPTED and retried < self._retries:
                time.sleep(min(FIRST_WAIT * 2**retried, MAX_WAIT))
                retried += 1
            else:
                return self._reply_or_raise(answer, limit)

    def _post(self, client: Any, request: Request, limit_name: str, limit: int | None) -> Reply | Failure:
        import openai

        fields = dict(self._settings)
        if limit is not None:
            fields[limit_name] = limit
        if "seed" in fields:  # or every sample would be the same
            fields["seed"] += request.number
        try:
            response = client.chat.completions.with_raw_response.create(
                model=self._model,
                messages=[dict(each) for each in request.messages],
                extra_body=fields,
                extra_headers={} if self._key else {"Authorization": openai.Omit()},
            )
        except openai.APIStatusError as error:
            return read_error(error.status_code, error.body)
        return read_completion(response.text)

    def _reply_or_raise(self, failure: Failure, limit: int | None) -> Reply:
        """Turn a failure into a reply if it is about this one prompt, and raise it otherwise."""
        problem = f"{self._address.shown} {failure.what}: {self._quote(failure.quoted)}"
        if failure.cause in (Cause.PROMPT, Cause.PROMPT_OR_LIMIT):
            return Reply(problem, ReplyEnding.REFUSED, 0, 0)
        if failure.cause is Cause.LIMIT_REACHED:
            return Reply("", ReplyEnding.CUT_OFF, None, limit)
        if failure.cause in (Cause.INTERRUPTED, Cause.UNAVAILABLE, Cause.UNREADABLE):
            raise ProposerError(problem)
        if failure.cause is Cause.LIMIT_TOO_LARGE or failure.status == 413:
            problem += " (lower --max-reply-tokens, or the `max_tokens` of an Endpoint or of a study's arm)"
        elif failure.status in (401, 403) and self._key:
            problem += f" (the key came from {self._key_variable})"
        elif failure.status in (401, 403):
            problem += f" ({self._key_variable} is not set)"
        elif failure.status == 404:
            problem += " (check the model's name, and that the address ends as the server wants, often in /v1)"
        raise SettingError(problem)

    def _quote(self, message: object) -> str:
        """Make a server's message fit for an error: one short line, with no credential in it."""
        text = without_secrets(str(message or "nothing"), *self._secrets)
        # A server may repeat a key that it turns down, however short.
        for secret in filter(None, self._secrets):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text)
        return " ".join(text.split())[:MAX_QUOTED]


class _ServerAddress:
    """An endpoint's URL in parts. `shown` leaves out the user, password and query, which may be credentials."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            is_usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except (ValueError, TypeError, AttributeError):
            is_usable = False
        if not is_usable or not url.strip().isprintable():
            raise InputError("an endpoint needs a whole address, such as http://localhost:8000/v1; there is no default")
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        self.base = f"{parts.scheme}://{parts.netloc}{path}"
        self.shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        self.query = dict(parse_qsl(parts.query))
        self.credentials = list(self.query.values())
        if parts.username is not None:
            login = [unquote(parts.username), unquote(parts.password or "")]
            basic_auth = base64.b64encode(":".join(login).encode()).decode()
            self.credentials += [*login, basic_auth]


def _read_key(variable: str, is_needed: bool) -> str:
    key = os.environ.get(variable, "").strip()
    if is_needed and not key:
        # A name that does not look like one may be the key itself.
        name = variable if re.fullmatch(r"[A-Z][A-Z\d]*(_[A-Z\d]+)*", variable) else "that was named"
        raise InputError(f"the environment variable {name} is not set; give the name of one that holds the key")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"the key in {variable} has a character that cannot be sent")
    return key


def _call_with_timeout(seconds: float, call: Callable[[], Reply]) -> Reply:
    """Make a call in a thread, and raise `TimeoutError` if it takes too long.

    A call that is given up ends at its next try, since its client is closed by then.
    """
    results: queue.SimpleQueue[Reply | Exception] = queue.SimpleQueue()

    def run() -> None:
        try:
            results.put(call())
        except Exception as error:
            results.put(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        result = results.get(timeout=min(seconds, threading.TIMEOUT_MAX))
    except queue.Empty:
        raise TimeoutError from None
    if isinstance(result, Exception):
        raise result
    return result
