"""Keep the environment's keys out of whatever is recorded or passed on."""

import json
import os
import re

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)S?$", re.IGNORECASE)
# A local server's key is often a word such as "anything", which must not vanish from every reply.
MIN_SECRET_LENGTH = 12
HIDDEN = "[hidden]"


def without_secrets(text: str, *others: str) -> str:
    """Hide the value of each environment variable that is named like a key, and any `others`, also as JSON has them."""
    secrets = {value for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    secrets.update(others)
    for secret in sorted((each.strip() for each in secrets), key=len, reverse=True):
        if len(secret) >= MIN_SECRET_LENGTH:
            text = text.replace(secret, HIDDEN).replace(json.dumps(secret)[1:-1], HIDDEN)
    return text
