"""A kind of object, and all that a module does with it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, TypedDict, Unpack

from wit_world.imports import planning, types
from wit_world.imports.cluster import Query

from . import schema
from .context import Context, Json, Key, Write
from .permission import Narrowing, Permission, Verb
from .reading import ReadOptions, check_options, read
from .syntax import encode, strings, text

# The helpers rely on these. One that took unread finalizers for none would drop them.
_ALWAYS_READ = [
    f"metadata.{field}"
    for field in ["namespace", "name", "uid", "deletionTimestamp", "finalizers"]
]

Objects = list[Json]
Writes = list[Write]


class WriteOptions(TypedDict, total=False):
    """How a write is made."""

    after: Iterable[Write | None]
    """Runs it only once these have succeeded. `None` is a write that was not needed."""
    after_end: Iterable[Write | None]
    """Runs it once these have ended, whatever came of them."""
    force: bool
    subresource: str
    field_manager: str
    priority: Literal["background", "normal", "urgent"]
    account: Key
    require_uid: str


@dataclass(frozen=True)
class Owner:
    """An object that controls others. The garbage collector deletes them with it."""

    reference: Json
    namespace: str | None
    labels: Mapping[str, str]

    def child(self, name: str) -> Json:
        """The metadata of an object that it controls."""
        return self.mark({"name": name})

    def mark(self, metadata: Json) -> Json:
        """Adds the owner's namespace, reference and labels to a child's metadata."""
        marked = {**metadata, "ownerReferences": [self.reference]}
        if self.labels:
            marked["labels"] = {**metadata.get("labels", {}), **self.labels}
        if (
            self.namespace
            and marked.setdefault("namespace", self.namespace) != self.namespace
        ):
            raise ValueError(
                f"a child must be in its owner's namespace, {self.namespace}"
            )
        return marked


def _key_of(body: Json) -> Key:
    return Key(body["metadata"].get("namespace"), body["metadata"]["name"])


@dataclass(frozen=True)
class Resource:
    """`Resource("apps/v1", "Deployment", "deployments")`. Objects are plain dicts."""

    api_version: str
    kind: str
    plural: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def get(
        self, ctx: Context, key: Key, **options: Unpack[ReadOptions]
    ) -> Json | None:
        """Reads one object. With `fields`, it also has its key, UID and finalizers."""
        options["namespace"], options["name"] = key
        return read(self._query(), self._identified(options), Query.get)

    def list(self, ctx: Context, **options: Unpack[ReadOptions]) -> Objects:
        """Reads objects, ordered by namespace and name."""
        return read(self._query(), self._identified(options), Query.list)

    def count_values(
        self, ctx: Context, field: str, **options: Unpack[ReadOptions]
    ) -> dict[str, int]:
        """How often each value of a field occurs. Far cheaper than counting a list."""
        options["fields"] = [field]
        return read(self._query(), options, lambda query: query.count_values(None))

    def hold_watch(self, ctx: Context, **options: Unpack[ReadOptions]) -> None:
        """Starts the watch that `list` would need, for narrower reads to share."""
        read(self._query(), options, Query.hold_watch)

    def apply(self, ctx: Context, body: Json, **options: Unpack[WriteOptions]) -> Write:
        """Plans a server-side apply. Give only the fields that the module should own."""
        operation = planning.Operation_Apply(encode(body))
        return self._write(ctx, _key_of(body), operation, options)

    def create(
        self, ctx: Context, body: Json, **options: Unpack[WriteOptions]
    ) -> Write:
        """Plans to create an object unless it exists, which suits a new password."""
        operation = planning.Operation_Create(encode(body))
        return self._write(ctx, _key_of(body), operation, options)

    def apply_status(
        self, ctx: Context, key: Key, status: Json, **options: Unpack[WriteOptions]
    ) -> Write:
        """Plans a forced apply to the status subresource."""
        options["subresource"], options["force"] = "status", True
        operation = planning.Operation_Apply(encode({"status": status}))
        return self._write(ctx, key, operation, options)

    def merge_patch(
        self, ctx: Context, key: Key, patch: Json, **options: Unpack[WriteOptions]
    ) -> Write:
        operation = planning.Operation_MergePatch(encode(patch))
        return self._write(ctx, key, operation, options)

    def json_patch(
        self, ctx: Context, key: Key, patch: Objects, **options: Unpack[WriteOptions]
    ) -> Write:
        operation = planning.Operation_JsonPatch(encode(patch))
        return self._write(ctx, key, operation, options)

    def delete(self, ctx: Context, key: Key, **options: Unpack[WriteOptions]) -> Write:
        return self._write(ctx, key, planning.Operation_Delete(), options)

    def add_finalizer(
        self, ctx: Context, subject: Json, name: str, **options: Unpack[WriteOptions]
    ) -> Write | None:
        """Plans to add a finalizer to an object that this call read, if it lacks it."""
        held = subject["metadata"].get("finalizers", [])
        if name in held:
            return None
        return self._set_finalizers(ctx, subject, [*held, name], options)

    def remove_finalizer(
        self, ctx: Context, subject: Json, name: str, **options: Unpack[WriteOptions]
    ) -> Write | None:
        held = subject["metadata"].get("finalizers", [])
        if name not in held:
            return None
        kept = [other for other in held if other != name]
        return self._set_finalizers(ctx, subject, kept, options)

    def owner(self, subject: Json, labels: Mapping[str, str] | None = None) -> Owner:
        """Makes an owner of an object. Its children get the labels, which also narrow
        the host's watch of their kind."""
        metadata = subject["metadata"]
        reference = {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "name": metadata["name"],
            "uid": metadata["uid"],
            "controller": True,
        }
        return Owner(reference, metadata.get("namespace"), labels or {})

    def set_children(
        self, ctx: Context, owner: Owner, wanted: Iterable[Json]
    ) -> Writes:
        """Makes these the owner's objects of this kind, and returns their applies.

        The owner's others are deleted once all of those have succeeded.
        """
        uid = owner.reference["uid"]
        existing = self.list(
            ctx,
            namespace=owner.namespace,
            labels=owner.labels,
            where={"metadata.ownerReferences.uid": uid},
            fields=["metadata.ownerReferences"],
            consistency="ignoring-own-writes",
        )
        bodies = [{**body, "metadata": owner.mark(body["metadata"])} for body in wanted]
        applies = [self.apply(ctx, body, force=True) for body in bodies]
        kept = set(map(_key_of, bodies))
        for child in existing:
            owners = child["metadata"]["ownerReferences"]
            controlled = any(o["uid"] == uid and o.get("controller") for o in owners)
            if controlled and _key_of(child) not in kept:
                self.delete(ctx, _key_of(child), after=applies)
        return applies

    def allow(self, *verbs: Verb, **narrowing: Unpack[Narrowing]) -> Permission:
        return Permission(self.group, [self.plural], verbs, **narrowing)

    def allow_status(self, **narrowing: Unpack[Narrowing]) -> Permission:
        """Permits `apply_status`."""
        return Permission(self.group, [f"{self.plural}/status"], ["patch"], **narrowing)

    def allow_children(self, **narrowing: Unpack[Narrowing]) -> Permission:
        """Permits `set_children`."""
        return self.allow("read", "create", "patch", "delete", **narrowing)

    def crd(
        self,
        *,
        spec: Json,
        status: Json | None = None,
        scope: Literal["Namespaced", "Cluster"] = "Namespaced",
        columns: Iterable[Json] = (),
    ) -> Json:
        """Defines this kind from schemas. `columns` are additionalPrinterColumns."""
        root = schema.fields(["spec"], spec=spec)
        version: Json = {
            "name": self.api_version.rpartition("/")[2],
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": root},
            "additionalPrinterColumns": [*columns],
        }
        if status is not None:
            root["properties"]["status"] = status
            version["subresources"] = {"status": {}}
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{self.plural}.{self.group}"},
            "spec": {
                "group": self.group,
                "scope": scope,
                "names": {"kind": self.kind, "plural": self.plural},
                "versions": [version],
            },
        }

    def _query(self) -> Query:
        return Query(types.Kind(self.api_version, self.kind))

    @staticmethod
    def _identified(options: ReadOptions) -> ReadOptions:
        if "fields" in options:
            options["fields"] = strings(options["fields"]) + _ALWAYS_READ
        return options

    def _set_finalizers(
        self, ctx: Context, subject: Json, names: Iterable[str], options: WriteOptions
    ) -> Write:
        if "uid" not in subject["metadata"]:
            raise ValueError("finalizers can change only on an object that was read")
        # The whole list is safe to replace, because the host pins the version read.
        subject["metadata"]["finalizers"] = names
        patch = {"metadata": {"finalizers": names or None}}
        return self.merge_patch(ctx, _key_of(subject), patch, **options)

    def _write(
        self,
        ctx: Context,
        key: Key,
        operation: planning.Operation,
        options: WriteOptions,
    ) -> Write:
        check_options(options, WriteOptions)
        namespace, name = key
        place = types.Key(text(namespace) if namespace else None, text(name))
        target = types.ObjectRef(types.Kind(self.api_version, self.kind), place)
        write = planning.Write(target, operation)
        for earlier in filter(None, options.get("after", ())):
            write.after(earlier.id)
        for earlier in filter(None, options.get("after_end", ())):
            write.after_end(earlier.id)
        if options.get("force"):
            write.force()
        if "subresource" in options:
            write.subresource(text(options["subresource"]))
        if "field_manager" in options:
            write.field_manager(text(options["field_manager"]))
        if "priority" in options:
            write.with_priority(planning.Priority[options["priority"].upper()])
        if "account" in options:
            write.as_account(types.Account(*map(text, options["account"])))
        if "require_uid" in options:
            write.require_uid(text(options["require_uid"]))
        return Write(ctx.plan.add_write(write))
