"""Keeping credentials out of run records and messages."""

import re
from collections.abc import Iterator
from typing import Any

MASK = "***"

_WORDS = r"secret|passw|pwd|passphrase|token|credential|authorization|signature|connection.?string"
_SECRET_KEY = re.compile(rf"(?i:{_WORDS}|(api|access|account|private|[._-])key|\bsas\b)|[a-z]Key")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^\s@]+(?=@)")
_PARAMETER = re.compile(
    rf"""((?:[?&;]|-D)[\w.-]*(?:{_WORDS}|key|sig)[\w.-]*=)[^&;\s'"]+""", re.IGNORECASE
)


def is_secret(key: str) -> bool:
    """Tell whether a setting's name suggests that its value is a credential."""
    return _SECRET_KEY.search(key) is not None


def masked(value: Any) -> Any:
    """Return JSON-like data with secret settings, and credentials inside URLs, masked."""
    if isinstance(value, dict):
        return {
            key: MASK if isinstance(child, str) and is_secret(str(key)) else masked(child)
            for key, child in value.items()
        }
    if isinstance(value, list):
        return [masked(child) for child in value]
    if isinstance(value, str):
        return _PARAMETER.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}", value))
    return value


def masked_message(message: str, settings: Any) -> str:
    """Mask the credentials in a message, among them those that `settings` holds."""
    for secret in _secret_values(settings):
        message = message.replace(secret, MASK)
    return masked(message)


def _secret_values(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for child in value:
            yield from _secret_values(child)
    elif isinstance(value, dict):
        for key, child in value.items():
            # Short values such as "true" would blank out ordinary words.
            if isinstance(child, str) and is_secret(key) and len(child) > 5:
                yield child
            yield from _secret_values(child)
