// Goes beside the Website, to reach the parts of the library that it does not use.

import { ReadError, Resource, allowEvents } from "./kubewright/index.js";
import { module } from "./website.js";

export { module };

const configMaps = new Resource("v1", "ConfigMap", "configmaps");
const nodes = new Resource("v1", "Node", "nodes");
const labels = { sample: "yes" };
const configMap = (namespace, name, data) => ({ metadata: { namespace, name }, data });

module.description.permissions.push(configMaps.allowChildren(), allowEvents());

function probe(ctx, key) {
  const subject = configMaps.get(ctx, key);
  if (!subject) return;
  const answer = (data) => configMaps.create(ctx, configMap("default", `${key.name}-answer`, data));
  const sort = subject.metadata.labels.probe;
  if (sort === "draw") {
    console.log("Grüße from", key.name);
    answer({ plain: String(Math.random()), other: crypto.randomUUID() });
  } else if (sort === "fail") {
    answer({ text: subject.data.missing }); // It fails here.
  } else if (sort === "wait") {
    const due = new Date(Date.parse(subject.metadata.creationTimestamp) + 3000);
    if (ctx.now < due) ctx.requeueAt(due);
    else answer({});
  } else if (sort === "refused") {
    configMaps.apply(ctx, configMap("nowhere", "lost", {}));
    for (const { target, code, reason } of ctx.failedWrites) {
      answer({ failed: `${target.key.namespace} ${code} ${reason}` });
    }
  } else if (sort === "count") {
    const labels = { counted: "yes" };
    const found = configMaps.list(ctx, { labels, consistency: "ignoring-own-writes" });
    const metadata = { namespace: "default", name: `${key.name}-answer`, labels };
    configMaps.apply(ctx, { metadata, data: { found: String(found.length) } });
  } else if (sort === "survey") {
    answer(survey(ctx));
    const merged = configMaps.mergePatch(ctx, key, { data: { merged: "yes", old: null } });
    const add = { op: "add", path: "/data/patched", value: "yes" };
    configMaps.jsonPatch(ctx, key, [add], { after: [merged], priority: "urgent", fieldManager: "prober" });
    ctx.event("Warning", "Surveyed", "all of it");
    ctx.publishNote("surveyed", { sort: "survey" });
  }
}

function survey(ctx) {
  configMaps.holdWatch(ctx, { labels });
  const selector = { matchLabels: labels, matchExpressions: [{ key: "size", operator: "NotIn", values: ["big"] }] };
  const found = configMaps.list(ctx, { selector, fields: ['metadata.annotations["a.b/c"]'] });
  let denied = false;
  try {
    nodes.list(ctx);
  } catch (error) {
    denied = error instanceof ReadError && error.cause === "denied";
  }
  const blue = configMaps.list(ctx, { namespaces: ["default"], where: { "data.colour": "blue" }, consistency: "live" });
  return {
    picked: found.map(({ metadata: { annotations } }) => annotations["a.b/c"] + Object.keys(annotations).length).join(" "),
    red: String(configMaps.countValues(ctx, "data.colour", { labels }).red),
    blue: String(blue.length),
    nothing: String(configMaps.list(ctx, { selector: undefined }).length),
    denied: String(denied),
    large: String(configMaps.get(ctx, { namespace: "default", name: "large" }).data.text.length),
    home: ctx.hostNamespace(),
  };
}

function summarise(ctx) {
  try {
    for (const { metadata, note } of ctx.notes("probes", { labels: { sort: "survey" } })) {
      configMaps.apply(ctx, configMap("default", "summary", { [metadata.name]: note }));
    }
  } catch (error) {
    if (error.cause !== "unavailable") throw error;
  }
}

module.reconciler(configMaps, probe, { name: "probes", selector: { matchExpressions: [{ key: "probe", operator: "Exists" }] } });
module.reconciler(null, summarise, { name: "summary", serial: true });
