// Queries, from options.

import { account, checkOptions, decode, oneOf, pairs, path, requirements, strings, text } from "./syntax.js";

/** A read with no answer. It never means that an object is absent. */
export class ReadError extends Error {
  name = "ReadError";

  /** @param {"denied" | "no-such-kind" | "unavailable" | "invalid"} cause @param {string} message */
  constructor(cause, message) {
    super(message);
    this.cause = cause;
  }
}

const OPTIONS = ["namespace", "namespaces", "name", "labels", "selector", "where", "fields", "consistency", "account"];
const CONSISTENCIES = ["tracked", "ignoring-own-writes", "untracked", "live"];

/**
 * @param {any} query
 * @param {import("./types.js").ReadOptions} options
 * @param {(query: any) => Uint8Array | null | undefined} run
 */
export function read(query, options, run) {
  checkOptions(options, OPTIONS);
  // A filter that is given as undefined is not left out, which would widen the read.
  if (options.namespace) query.inNamespace(text(options.namespace));
  if ("namespaces" in options) query.inNamespaces(strings(options.namespaces));
  if ("name" in options) query.named(text(options.name));
  if ("labels" in options) query.matching(requirements(options.labels && { matchLabels: options.labels }));
  if ("selector" in options) query.matching(requirements(options.selector));
  for (const [field, value] of pairs(options.where ?? {})) query.whereField(path(field), value);
  if (options.fields) query.project(strings(options.fields).map(path));
  if (options.consistency === "ignoring-own-writes") query.ignoreOwnWrites();
  else if (options.consistency) query.withConsistency(oneOf(options.consistency, CONSISTENCIES));
  if ("account" in options) query.asAccount(account(options.account));
  try {
    const answer = run(query);
    return answer ? decode(answer) : undefined;
  } catch (/** @type {any} */ error) {
    throw error.payload ? new ReadError(error.payload.tag, error.payload.val) : error;
  }
}
