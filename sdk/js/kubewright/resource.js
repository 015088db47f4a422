// A kind of object, and all that a module does with it.

import { Query } from "kubewright:controller/cluster@1.2.0";
import { Write as HostWrite } from "kubewright:controller/planning@1.2.0";

import { read } from "./reading.js";
import { fields } from "./schema.js";
import { account, checkOptions, encode, oneOf, strings, text } from "./syntax.js";

/** @import { Context } from "./context.js" */
/** @import { Json, Key, Labels, Narrowing, Permission, ReadOptions, Verb, Write, WriteOptions } from "./types.js" */

// The helpers rely on these. One that took unread finalizers for none would drop them.
const ALWAYS_READ = ["namespace", "name", "uid", "deletionTimestamp", "finalizers"].map((name) => `metadata.${name}`);

const OPTIONS = ["after", "afterEnd", "force", "subresource", "fieldManager", "priority", "account", "requireUid"];

/** @param {ReadOptions} options */
const identified = (options) =>
  options.fields ? { ...options, fields: [...strings(options.fields), ...ALWAYS_READ] } : options;

/** Permits `Context.event`. @returns {Permission} */
export const allowEvents = () => ({ group: "events.k8s.io", resources: ["events"], verbs: ["create"] });

/** An object that controls others. The garbage collector deletes them with it. */
export class Owner {
  /** @param {Json} reference @param {string | undefined} namespace @param {Labels} labels */
  constructor(reference, namespace, labels) {
    this.reference = reference;
    this.namespace = namespace;
    this.labels = labels;
  }

  /** The metadata of an object that it controls. @param {string} name */
  child(name) {
    return this.mark({ name });
  }

  /** Adds the owner's namespace, reference and labels to a child's metadata. @param {Json} metadata @returns {Json} */
  mark(metadata) {
    const namespace = metadata.namespace ?? this.namespace;
    if (this.namespace && namespace !== this.namespace) {
      throw new Error(`a child must be in its owner's namespace, ${this.namespace}`);
    }
    const labels = Object.keys(this.labels).length > 0 ? { ...metadata.labels, ...this.labels } : metadata.labels;
    return { ...metadata, namespace, labels, ownerReferences: [this.reference] };
  }
}

/** `new Resource("apps/v1", "Deployment", "deployments")`. Its objects are plain JSON. */
export class Resource {
  /** @param {string} apiVersion @param {string} kind @param {string} plural */
  constructor(apiVersion, kind, plural) {
    this.apiVersion = text(apiVersion);
    this.kind = text(kind);
    this.plural = text(plural);
    this.group = apiVersion.slice(0, Math.max(apiVersion.indexOf("/"), 0));
  }

  /**
   * Reads one object. With `fields`, it also has its key, UID and finalizers.
   * @param {Context} _ctx @param {Key} key @param {ReadOptions} options @returns {Json | undefined}
   */
  get(_ctx, { namespace, name }, options = {}) {
    return read(new Query(this), identified({ ...options, namespace, name }), (query) => query.get());
  }

  /**
   * Reads objects, ordered by namespace and name.
   * @param {Context} _ctx @param {ReadOptions} options @returns {Json[]}
   */
  list(_ctx, options = {}) {
    return read(new Query(this), identified(options), (query) => query.list());
  }

  /**
   * How often each value of a field occurs. Far cheaper than counting in a list.
   * @param {Context} _ctx @param {string} field @param {ReadOptions} options @returns {Record<string, number>}
   */
  countValues(_ctx, field, options = {}) {
    return read(new Query(this), { ...options, fields: [field] }, (query) => query.countValues(null));
  }

  /**
   * Starts the watch that `list` would need, for narrower reads to share.
   * @param {Context} _ctx @param {ReadOptions} options
   */
  holdWatch(_ctx, options = {}) {
    read(new Query(this), options, (query) => query.holdWatch());
  }

  /**
   * Plans a server-side apply. Give only the fields that the module should own.
   * @param {Context} ctx @param {Json} body @param {WriteOptions} options
   */
  apply(ctx, body, options = {}) {
    return this.#write(ctx, body.metadata, { tag: "apply", val: encode(body) }, options);
  }

  /**
   * Plans to create an object unless it exists, which suits a new password.
   * @param {Context} ctx @param {Json} body @param {WriteOptions} options
   */
  create(ctx, body, options = {}) {
    return this.#write(ctx, body.metadata, { tag: "create", val: encode(body) }, options);
  }

  /**
   * Plans a forced apply to the status subresource.
   * @param {Context} ctx @param {Key} key @param {Json} status @param {WriteOptions} options
   */
  applyStatus(ctx, key, status, options = {}) {
    const operation = { tag: "apply", val: encode({ status }) };
    return this.#write(ctx, key, operation, { ...options, subresource: "status", force: true });
  }

  /** @param {Context} ctx @param {Key} key @param {Json} patch @param {WriteOptions} options */
  mergePatch(ctx, key, patch, options = {}) {
    return this.#write(ctx, key, { tag: "merge-patch", val: encode(patch) }, options);
  }

  /** @param {Context} ctx @param {Key} key @param {Json[]} patch @param {WriteOptions} options */
  jsonPatch(ctx, key, patch, options = {}) {
    return this.#write(ctx, key, { tag: "json-patch", val: encode(patch) }, options);
  }

  /** @param {Context} ctx @param {Key} key @param {WriteOptions} options */
  delete(ctx, key, options = {}) {
    return this.#write(ctx, key, { tag: "delete" }, options);
  }

  /**
   * Plans to add a finalizer to an object that this call read, if it lacks it.
   * @param {Context} ctx @param {Json} subject @param {string} name @param {WriteOptions} options
   */
  addFinalizer(ctx, subject, name, options = {}) {
    const held = subject.metadata.finalizers ?? [];
    return held.includes(name) ? undefined : this.#setFinalizers(ctx, subject, [...held, name], options);
  }

  /** @param {Context} ctx @param {Json} subject @param {string} name @param {WriteOptions} options */
  removeFinalizer(ctx, subject, name, options = {}) {
    /** @type {string[]} */
    const held = subject.metadata.finalizers ?? [];
    const kept = held.filter((other) => other !== name);
    return kept.length === held.length ? undefined : this.#setFinalizers(ctx, subject, kept, options);
  }

  /**
   * Makes an owner of an object. Its children get the labels, which also narrow the host's watch of their kind.
   * @param {Json} subject @param {Labels} labels
   */
  owner({ metadata: { namespace, name, uid } }, labels = {}) {
    const reference = { apiVersion: this.apiVersion, kind: this.kind, name, uid: text(uid), controller: true };
    return new Owner(reference, namespace, labels);
  }

  /**
   * Makes these the owner's objects of this kind, and returns their applies. The owner's others are deleted once all
   * of those have succeeded.
   * @param {Context} ctx @param {Owner} owner @param {Json[]} wanted
   */
  setChildren(ctx, owner, wanted) {
    const { namespace, labels, reference } = owner;
    const where = { "metadata.ownerReferences.uid": reference.uid };
    const children = { namespace, labels, where, fields: ["metadata.ownerReferences"] };
    const existing = this.list(ctx, { ...children, consistency: "ignoring-own-writes" });
    const bodies = wanted.map((body) => ({ ...body, metadata: owner.mark(body.metadata) }));
    const applies = bodies.map((body) => this.apply(ctx, body, { force: true }));
    /** @param {Json} object */
    const place = ({ metadata }) => `${metadata.namespace}/${metadata.name}`;
    /** @param {Json} other */
    const controls = (other) => other.uid === reference.uid && other.controller;
    const kept = new Set(bodies.map(place));
    for (const child of existing) {
      if (!kept.has(place(child)) && child.metadata.ownerReferences.some(controls)) {
        this.delete(ctx, child.metadata, { after: applies });
      }
    }
    return applies;
  }

  /** @param {Verb[]} verbs @param {Narrowing} narrowing @returns {Permission} */
  allow(verbs, narrowing = {}) {
    return { ...narrowing, group: this.group, resources: [this.plural], verbs };
  }

  /** Permits `applyStatus`. @param {Narrowing} narrowing @returns {Permission} */
  allowStatus(narrowing = {}) {
    return { ...this.allow(["patch"], narrowing), resources: [`${this.plural}/status`] };
  }

  /** Permits `setChildren`. @param {Narrowing} narrowing */
  allowChildren(narrowing = {}) {
    return this.allow(["read", "create", "patch", "delete"], narrowing);
  }

  /**
   * Defines this kind from schemas. `columns` are additionalPrinterColumns.
   * @param {{ spec: Json, status?: Json, scope?: "Namespaced" | "Cluster", columns?: Json[] }} parts @returns {Json}
   */
  crd({ spec, status, scope = "Namespaced", columns }) {
    const version = {
      name: this.apiVersion.split("/")[1],
      served: true,
      storage: true,
      schema: { openAPIV3Schema: fields(status ? { spec, status } : { spec }, ["spec"]) },
      subresources: status && { status: {} },
      additionalPrinterColumns: columns,
    };
    return {
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: `${this.plural}.${this.group}` },
      spec: { group: this.group, scope, names: { kind: this.kind, plural: this.plural }, versions: [version] },
    };
  }

  /** @param {Context} ctx @param {Json} subject @param {string[]} finalizers @param {WriteOptions} options */
  #setFinalizers(ctx, subject, finalizers, options) {
    if (!subject.metadata.uid) throw new Error("finalizers can change only on an object that was read");
    // The whole list is safe to replace, because the host pins the version that was read.
    subject.metadata.finalizers = finalizers;
    const patch = { metadata: { finalizers: finalizers.length > 0 ? finalizers : null } };
    return this.mergePatch(ctx, subject.metadata, patch, options);
  }

  /** @param {Context} ctx @param {Key} key @param {object} operation @param {WriteOptions} options @returns {Write} */
  #write(ctx, { namespace, name }, operation, options) {
    checkOptions(options, OPTIONS);
    const key = { namespace: namespace ? text(namespace) : null, name: text(name) };
    const write = new HostWrite({ kind: this, key }, operation);
    for (const id of idsOf(options.after)) write.after(id);
    for (const id of idsOf(options.afterEnd)) write.afterEnd(id);
    if (options.force) write.force();
    if (options.subresource) write.subresource(text(options.subresource));
    if (options.fieldManager) write.fieldManager(text(options.fieldManager));
    if (options.priority) write.withPriority(oneOf(options.priority, ["background", "normal", "urgent"]));
    if ("account" in options) write.asAccount(account(options.account));
    if ("requireUid" in options) write.requireUid(text(options.requireUid));
    return { id: ctx.plan.addWrite(write) };
  }
}

/** @param {(Write | undefined)[]} writes */
function idsOf(writes = []) {
  const ids = writes.flatMap((write) => (write ? [write.id] : []));
  if (!ids.every(Number.isInteger)) throw new TypeError("a write can wait only for an array of writes");
  return ids;
}
