"""Goes beside the Website, to reach the parts of the library that it does not use."""

import random
import uuid
from datetime import datetime, timedelta

import kubewright as kw
from website import CONFIG_MAPS, module

NODES = kw.Resource("v1", "Node", "nodes")
SAMPLES = {"sample": "yes"}
PROBES = {"matchExpressions": [{"key": "probe", "operator": "Exists"}]}

module.permissions += [CONFIG_MAPS.allow_children(), kw.allow_events()]


def config_map(namespace, name, data):
    return {"metadata": {"namespace": namespace, "name": name}, "data": data}


@module.reconciler(CONFIG_MAPS, name="probes", selector=PROBES)
def probe(ctx, key):
    subject = CONFIG_MAPS.get(ctx, key)
    if subject is None:
        return

    def answer(**data):
        CONFIG_MAPS.create(ctx, config_map("default", f"{key.name}-answer", data))

    match subject["metadata"]["labels"]["probe"]:
        case "draw":
            print("Grüße from", key.name)
            answer(plain=str(random.random()), other=str(uuid.uuid4()))
        case "fail":
            answer(text=subject["missing"])  # It fails here.
        case "wait":
            created = datetime.fromisoformat(subject["metadata"]["creationTimestamp"])
            if ctx.now < (due := created + timedelta(seconds=3)):
                ctx.requeue_at(due)
            else:
                answer()
        case "refused":
            CONFIG_MAPS.apply(ctx, config_map("nowhere", "lost", {}))
            for failed in ctx.failed_writes:
                answer(failed=f"{failed.key.namespace} {failed.code} {failed.reason}")
        case "count":
            labels = {"counted": "yes"}
            found = CONFIG_MAPS.list(
                ctx, labels=labels, consistency="ignoring-own-writes"
            )
            data = {"found": str(len(found))}
            count = config_map("default", f"{key.name}-answer", data)
            count["metadata"]["labels"] = labels
            CONFIG_MAPS.apply(ctx, count)
        case "survey":
            answer(**survey(ctx))
            patch = {"data": {"merged": "yes", "old": None}}
            merged = CONFIG_MAPS.merge_patch(ctx, key, patch)
            add = {"op": "add", "path": "/data/patched", "value": "yes"}
            options = {"priority": "urgent", "field_manager": "prober"}
            CONFIG_MAPS.json_patch(ctx, key, [add], after=[merged], **options)
            ctx.event("Warning", "Surveyed", "all of it")
            ctx.publish_note("surveyed", {"sort": "survey"})


def survey(ctx):
    CONFIG_MAPS.hold_watch(ctx, labels=SAMPLES)
    small = {"key": "size", "operator": "NotIn", "values": ["big"]}
    selector = {"matchLabels": SAMPLES, "matchExpressions": [small]}
    field = 'metadata.annotations["a.b/c"]'
    found = CONFIG_MAPS.list(ctx, selector=selector, fields=[field])
    picked = [each["metadata"]["annotations"] for each in found]
    denied = "false"
    try:
        NODES.list(ctx)
    except kw.ReadError as error:
        denied = str(error.cause == "denied").lower()
    where = {"data.colour": "blue"}
    blue = CONFIG_MAPS.list(
        ctx, namespaces=["default"], where=where, consistency="live"
    )
    large = CONFIG_MAPS.get(ctx, kw.Key("default", "large"))
    return {
        "picked": " ".join(f"{each['a.b/c']}{len(each)}" for each in picked),
        "red": str(CONFIG_MAPS.count_values(ctx, "data.colour", labels=SAMPLES)["red"]),
        "blue": str(len(blue)),
        "nothing": str(len(CONFIG_MAPS.list(ctx, selector=None))),
        "denied": denied,
        "large": str(len(large["data"]["text"])),
        "home": ctx.host_namespace(),
    }


@module.reconciler(None, name="summary", serial=True)
def summarise(ctx, key):
    try:
        notes = ctx.notes("probes", labels={"sort": "survey"})
    except kw.ReadError as error:
        if error.cause == "unavailable":
            return
        raise
    for note in notes:
        data = {note["metadata"]["name"]: note["note"]}
        CONFIG_MAPS.apply(ctx, config_map("default", "summary", data))
