"""The proposer that calls a model behind an OpenAI-compatible address.

The `openai` package makes the calls, and does the retries and the waits between them. This module adds a limit on the
whole call, checks the shape of the answer, tells faults that may pass from wrong settings, and hides credentials.
"""

import base64
import json
import os
import queue
import re
import threading
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec
from msgspec import Struct

from keyvet._core.errors import InputError
from keyvet._models.proposers.protocol import (
    DEFAULT_TIMEOUT,
    ProposerError,
    Reply,
    ReplyEnding,
    Request,
    SettingError,
    check_number,
)
from keyvet._models.proposers.secrets import HIDDEN, without_secrets

KEY_VARIABLE = "OPENAI_API_KEY"
# Some limit is always sent, or a budget could not bound a reply.
DEFAULT_MAX_TOKENS = 4096
DEFAULT_RETRIES = 4
# The package waits no longer than this for a Retry-After.
MAX_RETRY_WAIT = 120
MAX_QUOTED = 500
# The two names that the limit on a reply's tokens has had in a request.
OLD_LIMIT = "max_tokens"
NEW_LIMIT = "max_completion_tokens"
_OWN_FIELDS = ("model", "messages", "stream", "n", "seed", OLD_LIMIT, NEW_LIMIT)
# Faults of one prompt, which must not stop a run that has others.
_ABOUT_THE_PROMPT = re.compile(r"context[ _](length|size|window)|too long|content[ _](filter|policy)|invalid_prompt")
_ENDINGS = {"length": ReplyEnding.CUT_OFF, "content_filter": ReplyEnding.REFUSED}


class _ContentPart(Struct):
    """One part of a message whose content is a list."""

    type: str = "text"
    text: str | None = None


class _ChatMessage(Struct):
    """The message that a model wrote."""

    content: str | list[_ContentPart] | None = None
    refusal: str | None = None

    @property
    def text(self) -> str:
        if self.refusal:
            return self.refusal
        if isinstance(self.content, list):
            return "".join(part.text or "" for part in self.content if part.type == "text")
        return self.content or ""


class _ChatChoice(Struct):
    """A message, with the reason why it ended."""

    message: _ChatMessage | None = None
    finish_reason: str | None = None


class _TokenUsage(Struct):
    """The tokens that the server counted."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _ChatCompletion(Struct):
    """The fields of a server's answer that keyvet reads."""

    choices: list[_ChatChoice] | None = None
    usage: _TokenUsage | None = None
    model: str | None = None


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
                body = _call_with_timeout(seconds, lambda: self._fetch(client, request))
                return self._parse_reply(body)
        except openai.APIStatusError as error:
            return self._handle_status(error.status_code, error.body)
        except (openai.APITimeoutError, TimeoutError):
            raise ProposerError(f"{self._address.shown} gave no answer in time") from None
        except openai.OpenAIError as error:
            cause = self._quote(error.__cause__ or error)
            raise ProposerError(f"{self._address.shown} could not be reached: {cause}") from None

    def _fetch(self, client: Any, request: Request) -> str:
        """Get the body of the answer, changing to the new name of the limit if the server asks for that."""
        import openai

        name = self._limit_name
        try:
            return self._post(client, request, name)
        except openai.BadRequestError as error:
            if name == NEW_LIMIT or NEW_LIMIT not in str(error.body):
                raise
        body = self._post(client, request, NEW_LIMIT)
        self._limit_name = NEW_LIMIT
        return body

    def _post(self, client: Any, request: Request, limit_name: str) -> str:
        import openai

        fields = self._settings | {limit_name: min(self._max_tokens, request.max_tokens or self._max_tokens)}
        if "seed" in fields:  # or every sample would be the same
            fields["seed"] += request.number
        response = client.chat.completions.with_raw_response.create(
            model=self._model,
            messages=[dict(each) for each in request.messages],
            extra_body=fields,
            extra_headers={} if self._key else {"Authorization": openai.Omit()},
        )
        return str(response.text)

    def _parse_reply(self, body: str) -> Reply:
        # Checked here, since the package builds its objects from any body without checking it.
        try:
            completion = msgspec.convert(json.loads(body), _ChatCompletion)
        except (ValueError, RecursionError, msgspec.ValidationError):
            raise ProposerError(f"{self._address.shown} gave no chat completion, but: {self._quote(body)}") from None
        if not completion.choices:
            raise ProposerError(f"{self._address.shown} gave no choices, but: {self._quote(body)}")
        choice = completion.choices[0]
        message = choice.message or _ChatMessage()
        usage = completion.usage or _TokenUsage()
        ending = ReplyEnding.REFUSED if message.refusal else _ENDINGS.get(choice.finish_reason or "", ReplyEnding.WHOLE)
        text = without_secrets(message.text, *self._secrets)
        return Reply(text, ending, usage.prompt_tokens, usage.completion_tokens, completion.model)

    def _handle_status(self, status: int, body: object) -> Reply:
        """Turn an HTTP error into a refusal if it is about this one prompt, and raise it otherwise."""
        message = body
        if isinstance(body, dict):
            message = body.get("message") or body.get("detail") or body
        problem = f"{self._address.shown} answered {status}: {self._quote(message)}"
        if status == 413 or (status in (400, 422) and _ABOUT_THE_PROMPT.search(str(body).lower())):
            return Reply(problem, ReplyEnding.REFUSED, 0, 0)
        if status in (408, 409, 429) or status >= 500:
            raise ProposerError(problem) from None
        if status in (401, 403) and self._key:
            problem += f" (the key came from {self._key_variable})"
        elif status in (401, 403):
            problem += f" ({self._key_variable} is not set)"
        elif status == 404:
            problem += " (check the model's name, and that the address ends as the server wants, often in /v1)"
        raise SettingError(problem) from None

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


def _call_with_timeout(seconds: float, call: Callable[[], str]) -> str:
    """Make a call in a thread, and raise `TimeoutError` if it takes too long.

    A call that is given up ends at its next try, since its client is closed by then.
    """
    results: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()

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
