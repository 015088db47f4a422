"""Queries, from keyword arguments."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict

from componentize_py_types import Err
from wit_world.imports import cluster
from wit_world.imports.types import Account

from .syntax import path, paths, requirements, strings, text

Cause = Literal["denied", "no-such-kind", "unavailable", "invalid"]

_CAUSES: dict[type, Cause] = {
    cluster.ReadError_Denied: "denied",
    cluster.ReadError_NoSuchKind: "no-such-kind",
    cluster.ReadError_Unavailable: "unavailable",
    cluster.ReadError_Invalid: "invalid",
}


class ReadError(Exception):
    """A read with no answer. It never means that an object is absent."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class ReadOptions(TypedDict, total=False):
    """What narrows a read, and where its answer comes from."""

    namespace: str | None
    namespaces: Iterable[str]
    name: str
    labels: Mapping[str, str]
    selector: Mapping[str, Any] | None
    """A LabelSelector, as a spec has it. `None` matches nothing."""
    where: Mapping[str, str]
    """Values that fields must have: `{"spec.nodeName": node}`."""
    fields: Iterable[str]
    """The only fields to fetch. A change to another does not run the subject again."""
    consistency: Literal["tracked", "ignoring-own-writes", "untracked", "live"]
    account: tuple[str | None, str]
    """Answers only if the ServiceAccount with this key may read it."""


def check_options(options: Mapping[str, object], known: type) -> None:
    """A misspelt filter must not widen a read."""
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}")


def read(
    query: cluster.Query,
    options: ReadOptions,
    run: Callable[[cluster.Query], bytes | None],
) -> Any:
    check_options(options, ReadOptions)
    with query:
        _narrow(query, options)
        try:
            answer = run(query)
        except Err as failure:
            error = failure.value
            raise ReadError(_CAUSES[type(error)], error.value) from None
    return None if answer is None else json.loads(answer)


def _narrow(query: cluster.Query, options: ReadOptions) -> None:
    if namespace := options.get("namespace"):
        query.in_namespace(namespace)
    if "namespaces" in options:
        query.in_namespaces(strings(options["namespaces"]))
    if "name" in options:
        query.named(text(options["name"]))
    if "labels" in options:
        query.matching(requirements({"matchLabels": dict(options["labels"])}))
    if "selector" in options:
        query.matching(requirements(options["selector"]))
    for field, value in options.get("where", {}).items():
        query.where_field(path(field), text(value))
    if "fields" in options:
        query.project(paths(options["fields"]))
    if options.get("consistency") == "ignoring-own-writes":
        query.ignore_own_writes()
    elif "consistency" in options:
        query.with_consistency(cluster.Consistency[options["consistency"].upper()])
    if "account" in options:
        query.as_account(Account(*map(text, options["account"])))
