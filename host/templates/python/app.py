"""Keeps a ConfigMap for each name in a Greeting's audience."""

import json
from typing import Any

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports.cluster import Query
from wit_world.imports.describing import Description, Permission, Reconciler, Verb
from wit_world.imports.planning import Operation_Apply, Operation_Delete, Plan, Write
from wit_world.imports.requests import Request
from wit_world.imports.types import Key, Kind, ObjectRef, Operator, Requirement

NAME = "my-module"
GROUP = f"{NAME}.example.com"
GREETING = Kind(f"{GROUP}/v1alpha1", "Greeting")
CONFIG_MAP = Kind("v1", "ConfigMap")
MANAGED_BY = "app.kubernetes.io/managed-by"

Json = dict[str, Any]


def encode(value: Json) -> bytes:
    return json.dumps(value).encode()


def fields(**properties: Json) -> Json:
    return {"type": "object", "properties": properties}


def crd() -> Json:
    spec = fields(audience={"type": "array", "items": {"type": "string"}})
    schema = fields(
        spec=spec | {"required": ["audience"]},
        status=fields(greeted={"type": "integer"}),
    )
    version = {
        "name": "v1alpha1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema | {"required": ["spec"]}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"greetings.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": GREETING.kind, "plural": "greetings"},
            "versions": [version],
        },
    }


def read_greeting(key: Key) -> Json | None:
    """Only a change to a projected field runs `reconcile` again."""
    query = Query(GREETING)
    query.in_namespace(key.namespace)
    query.named(key.name)
    query.project([["metadata", "uid"], ["spec", "audience"]])
    found = query.get()
    return json.loads(found) if found else None


def owned_config_maps(namespace: str, uid: str) -> set[str]:
    query = Query(CONFIG_MAP)
    query.in_namespace(namespace)
    query.matching([Requirement(MANAGED_BY, Operator.ONE_OF, [NAME])])
    query.where_field(["metadata", "ownerReferences", "uid"], uid)
    query.project([["metadata", "name"]])
    return {child["metadata"]["name"] for child in json.loads(query.list())}


def apply(target: ObjectRef, body: Json) -> Write:
    write = Write(target, Operation_Apply(encode(body)))
    write.force()
    return write


class Reconciling(exports.Reconciling):
    def describe(self, settings: bytes) -> Description:
        description = Description(NAME, "0.1.0")
        description.summary("Keeps a ConfigMap for each name in a Greeting's audience")
        schema = fields(salutation={"type": "string"})
        description.settings_schema(encode(schema | {"additionalProperties": False}))
        description.add_crd(encode(crd()))
        for group, resource, verbs in [
            (GROUP, "greetings", [Verb.READ]),
            (GROUP, "greetings/status", [Verb.PATCH]),
            ("", "configmaps", [Verb.READ, Verb.CREATE, Verb.PATCH, Verb.DELETE]),
        ]:
            description.add_permission(Permission([group], [resource], verbs))
        description.add_reconciler(Reconciler("greetings", GREETING))
        return description

    def reconcile(self, request: Request) -> Plan:
        try:
            return self.plan(request)
        except Err as failed_read:
            # The host takes only a string.
            raise Err(failed_read.value.value) from None

    def plan(self, request: Request) -> Plan:
        plan, key = Plan(), request.subject()
        greeting = read_greeting(key)
        if greeting is None:
            return plan  # It is gone, and the garbage collector takes its ConfigMaps.
        uid, audience = greeting["metadata"]["uid"], greeting["spec"]["audience"]
        salutation = json.loads(request.settings()).get("salutation", "Hello")
        owner = {"apiVersion": GREETING.api_version, "kind": GREETING.kind}
        owner |= {"name": key.name, "uid": uid, "controller": True}
        metadata = {"labels": {MANAGED_BY: NAME}, "ownerReferences": [owner]}

        wanted = {f"{key.name}-{who}": f"{salutation}, {who}!" for who in audience}
        status = apply(ObjectRef(GREETING, key), {"status": {"greeted": len(wanted)}})
        status.subresource("status")
        for name, text in wanted.items():
            target = ObjectRef(CONFIG_MAP, Key(key.namespace, name))
            body = {"metadata": metadata, "data": {"text": text}}
            status.after(plan.add_write(apply(target, body)))
        for name in sorted(owned_config_maps(key.namespace, uid) - wanted.keys()):
            target = ObjectRef(CONFIG_MAP, Key(key.namespace, name))
            plan.add_write(Write(target, Operation_Delete()))
        plan.add_write(status)
        return plan
