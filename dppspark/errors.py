"""The error for a user's mistake, and help in wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message says what was found, where, and what to do."""


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """Return a parenthesis that offers the valid name nearest to `name`, or lists them all."""
    names = {candidate.casefold(): candidate for candidate in valid}
    nearest = get_close_matches(name.casefold(), names, n=1)
    if nearest:
        return f"(did you mean {names[nearest[0]]!r}?)"
    return f"(choose from {', '.join(map(repr, names.values()))})"
