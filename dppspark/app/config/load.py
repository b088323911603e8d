"""Reading a config file, with every mistake in it reported together."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from dppspark.app.config import Config
from dppspark.app.config.places import override_behind
from dppspark.app.config.spark import flat_settings
from dppspark.app.runtime.secrets import is_secret
from dppspark.errors import InputError, did_you_mean
lazy from dppspark.app.runtime.config_file import read_url  # a local config needs no pyspark

KeyPath = Sequence[str | int]


def load_config(path: str | Path, overrides: Iterable[str] = ()) -> Config:
    """Read and validate a TOML file or URL, after applying `section.key=value` overrides."""
    overrides = list(overrides)
    document = _overridden(_read_toml(str(path), overrides), overrides)
    try:
        config = Config.model_validate(document)
    except ValidationError as error:
        raise InputError(_report(error, document, path, overrides)) from None
    config._file = str(path)
    return config


def _read_bytes(path: str, overrides: list[str]) -> bytes:
    if not re.match(r"[a-z][a-z0-9+.-]+:/", path):
        return Path(path).read_bytes()
    return read_url(path, flat_settings(_overridden({}, overrides).get("spark", {})))


def _read_toml(path: str, overrides: list[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(_read_bytes(path, overrides).decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text goes in straight quotes, and in single "
            "ones if it has backslashes."
        ) from None


def _overridden(document: dict[str, Any], overrides: list[str]) -> dict[str, Any]:
    for override in overrides:
        _apply(override, document)
    return document


def _apply(override: str, document: dict[str, Any]) -> None:
    key, equals, text = override.partition("=")
    *parents, name = key.strip().split(".")
    if not equals or not parents:
        raise InputError(f"--set {key}: write it as section.key=value, such as slates.k=20.")
    # Spark's settings and reader options have dots in their own names.
    if parents[0] == "spark" or "options" in parents:
        depth = 1 if parents[0] == "spark" else parents.index("options") + 1
        parents, name = parents[:depth], ".".join([*parents[depth:], name])
    table = document
    for parent in parents:
        table = table.setdefault(parent, {})
        if not isinstance(table, dict):
            raise InputError(f"--set {key}: {parent!r} is a value, and has no keys.")
    table[name] = _value(text.strip())


def _value(text: str) -> Any:
    """Read a TOML value, or else plain text, since shells strip the quotes."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    return value if isinstance(value, bool | int | float | str | list | dict) else text


def _report(
    error: ValidationError, document: dict[str, Any], path: str | Path, overrides: list[str]
) -> str:
    problems: dict[str, str] = {}
    for details in error.errors():
        location = _written_location(details, document)
        problems.setdefault(_dotted(location), _explain(details, location))
    # A value that may take several forms fails each; the one that got furthest is meant.
    deepest = [k for k in problems if not any(x.startswith((f"{k}.", f"{k}[")) for x in problems)]
    lines = [f"{key}: {problems[key]}" if key else problems[key] for key in deepest]
    flags = [override_behind(k, line, overrides) for k, line in zip(deepest, lines, strict=True)]
    if len(lines) == 1:
        return f"{lines[0]}. Correct it in {flags[0] or path}."
    lines = [
        f"{line} (in {flag})" if flag else line for line, flag in zip(lines, flags, strict=True)
    ]
    whole = f"{path}, with its --set flags," if any(flags) else path
    return "\n  ".join([f"{whole} has {len(lines)} mistakes:", *lines])


def _written_location(details: ErrorDetails, document: Any) -> KeyPath:
    """Drop the labels that pydantic adds for the members of a union."""
    location = []
    for part in details["loc"]:
        is_key = isinstance(document, dict) and part in document
        if is_key or (isinstance(document, list) and isinstance(part, int)):
            document = document[part]
        elif details["type"] != "missing" or part != details["loc"][-1]:
            continue
        location.append(part)
    return location


def _dotted(location: KeyPath) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")


def _explain(details: ErrorDetails, location: KeyPath) -> str:
    kind, found = details["type"], details["input"]
    if kind == "extra_forbidden":
        return _unknown_key(location)
    if kind == "missing":
        return "this key is required"
    if kind == "value_error":
        return str(details["ctx"]["error"]).rstrip(".")
    if kind == "literal_error":
        choices = details["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"unknown value {found!r} {did_you_mean(str(found), choices)}"
    rule = "should be a table" if kind == "model_type" else details["msg"].removeprefix("Input ")
    hidden = isinstance(found, dict | list) or location[-1:] == ["options"]
    hidden |= location == ["spark"] or is_secret(_dotted(location))
    return rule[0].lower() + rule[1:] + ("" if hidden else f", but is {found!r}")


def _unknown_key(location: KeyPath) -> str:
    *parents, name = location
    models: list[type[BaseModel]] = [Config]
    for part in parents:
        fields = [m.model_fields[str(part)] for m in models if part in m.model_fields]
        models = [found for field in fields for found in _models_in(field.annotation)] or models
    valid = [field.alias or key for m in models for key, field in m.model_fields.items()]
    homes = [
        f"[{section}]"
        for section, field in Config.model_fields.items()
        if any(name in model.model_fields for model in _models_in(field.annotation))
    ]
    if homes:
        return f"unknown key here; it belongs under {' or '.join(homes)}"
    return f"unknown {'key' if parents else 'section'} {did_you_mean(str(name), valid)}"


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
