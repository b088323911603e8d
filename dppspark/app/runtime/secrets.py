"""Keeping credentials out of run records, reports, logs and messages.

Any Spark setting or reader option can hold a credential, under any name. So its value is shown
only if its key is known to be harmless.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

MASK = "***"

_HARMLESS_SETTING = re.compile(
    r"""
    master | app\.name | submit\.deployMode | log\.level | local\.dir | serializer
    | default\.parallelism | task\.(cpus|maxFailures) | cores\.max | speculation | jars\.packages
    | (driver|executor)\.(memory|memoryOverhead|cores|instances|maxResultSize) | memory\.\w+
    | dynamicAllocation\.\w+ | ui\.(enabled|port) | yarn\.(queue|maxAppAttempts)
    | kubernetes\.(namespace|container\.image) | dppspark\.broadcastMiB
    | sql\.(adaptive|ansi|execution\.arrow|files|legacy|shuffle|sources)\.[\w.]+
    | sql\.(session\.timeZone|extensions|autoBroadcastJoinThreshold|warehouse\.dir|defaultCatalog)
    | sql\.(caseSensitive|catalogImplementation|parquet\.compression\.codec)
    | sql\.catalog\.[\w-]+(\.(type|warehouse|catalog-impl|io-impl|cache-enabled))?
    | hadoop\.fs\.(defaultFS|s3a\.(endpoint|endpoint\.region|path\.style\.access))
    """,
    re.VERBOSE,
)
_HARMLESS_OPTION = re.compile(
    r"""
    sep | delimiter | header | encoding | charset | quote | escape | comment | lineSep | multiLine
    | (null|nan|empty)Value | (date|timestamp|timestampNTZ)Format | timeZone | locale | mode
    | (infer|enforce|merge)Schema | samplingRatio | ignore(Leading|Trailing)WhiteSpace | compression
    | basePath | pathGlobFilter | recursiveFileLookup | modified(Before|After)
    | ignore(Corrupt|Missing)Files | (version|timestamp)AsOf | snapshot-id | as-of-timestamp
    | branch | tag
    """,
    re.VERBOSE | re.IGNORECASE,
)
# A password runs to the last @. Digits and a slash are a port, and an @ after it is in the path.
_URL_PASSWORD = re.compile(r"""(://[^/\s:@\[]*:)(?!\d+/)[^\s'"]+(?=@)""")
_URL_QUERY = re.compile(r"""(://[^\s'"?]*\?)[\w.-]+=[^\s'"]*""")
# In other text, such as a driver's error about a setting that was given to spark-submit.
_PARAMETER = re.compile(
    r"""(?i)((?:passw(?:or)?d|pwd|secret|token|credentials?|signature)=)[^&;\s'"]+"""
)
# Parts of a value that an error may quote alone: after `name=`, and a password before `@host`.
_PARTS = re.compile(r"""=\s*"([^"]+)"|=\s*'([^']+)'|=([^\s;&,]+)|[:/]([^\s:/]+)@""")
_NO_SECRET = re.compile(r"true|false|\d{1,3}|.?", re.IGNORECASE)
_SPARKS_REDACTION = r"(?i)secret|password|token|access[.]?key"


def is_secret(key: str) -> bool:
    """Tell whether a dotted key is a Spark setting or reader option that may hold a credential."""
    if found := re.fullmatch(r"(?:spark\.)+(.+)", key, re.DOTALL):
        return not _HARMLESS_SETTING.fullmatch(found[1])
    if key.startswith(("rules.caps.", "rules.floors.")):  # an item column may be called `options`
        return False
    if found := re.search(r"(?:^|\.)options\.(.+)", key, re.DOTALL):
        return not _HARMLESS_OPTION.fullmatch(found[1])
    return False


def masked(value: Any, key: str = "") -> Any:
    """Return a config or other JSON-like data, with all that may be a credential masked."""
    if isinstance(value, dict):
        return {name: masked(child, _below(key, name)) for name, child in value.items()}
    if is_secret(key):
        return MASK
    if isinstance(value, list | tuple):
        return [masked(child, key) for child in value]
    if isinstance(value, str):
        return _URL_QUERY.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}", value))
    return value


def masked_message(message: str, settings: Any) -> str:
    """Mask the credentials in a message, among them all that `masked` hides in `settings`."""
    values = set(_secret_values(settings, ""))
    parts = {"".join(groups) for value in values for groups in _PARTS.findall(value)}
    for secret in sorted(values | parts, key=len, reverse=True):
        if not _NO_SECRET.fullmatch(secret):
            # A short value is also a piece of many ordinary words.
            edge = r"(?<!\w){}(?!\w)" if len(secret) < 8 else "{}"
            message = re.sub(edge.format(re.escape(secret)), MASK, message)
    return _PARAMETER.sub(rf"\1{MASK}", masked(message))


def redaction_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """Have Spark's own logs, event log and web UI hide those of these settings that we hide."""
    keys = list(filter(is_secret, settings))
    properties = [name for key in keys for name in re.findall(r"-D([\w.-]+)=", settings[key])]
    hidden = [rf"^\Q{key}\E$" for key in [*keys, *properties]]
    return {"spark.redaction.regex": "|".join([_SPARKS_REDACTION, *hidden])} if hidden else {}


def _below(key: str, name: object) -> str:
    return f"{key}.{name}" if key else str(name)


def _secret_values(value: Any, key: str) -> Iterator[str]:
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _secret_values(child, _below(key, name))
    elif isinstance(value, list | tuple):
        for child in value:
            yield from _secret_values(child, key)
    elif is_secret(key):
        yield str(value)
    elif isinstance(value, str):
        yield from (found[0][len(found[1]) :] for found in _URL_PASSWORD.finditer(value))
