/** A JSON object, such as a manifest. */
export type Json = Record<string, any>;

export type Labels = Record<string, string>;

/** Where an object lives. A cluster-scoped one has no namespace. */
export interface Key {
  namespace?: string;
  name: string;
}

export interface LabelSelector {
  matchLabels?: Labels;
  matchExpressions?: { key: string; operator: "In" | "NotIn" | "Exists" | "DoesNotExist"; values?: string[] }[];
}

export interface ReadOptions {
  namespace?: string;
  namespaces?: string[];
  name?: string;
  labels?: Labels;
  /** As a spec has it. One that is given as `undefined` or `null` matches nothing. */
  selector?: LabelSelector | null;
  /** Values that fields must have: `{ "spec.nodeName": node }`. */
  where?: Record<string, string>;
  /** The only fields to fetch. A change to another does not run the subject again. */
  fields?: string[];
  consistency?: "tracked" | "ignoring-own-writes" | "untracked" | "live";
  /** Answers only if this ServiceAccount may read it. */
  account?: Key;
}

/** A write of the plan, for others to wait for. */
export interface Write {
  readonly id: number;
}

export interface WriteOptions {
  /** Runs it only once these have succeeded. `undefined` is a write that was not needed. */
  after?: (Write | undefined)[];
  /** Runs it once these have ended, whatever came of them. */
  afterEnd?: (Write | undefined)[];
  force?: boolean;
  subresource?: string;
  fieldManager?: string;
  priority?: "background" | "normal" | "urgent";
  account?: Key;
  requireUid?: string;
}

/** A write that the server refused, or never answered: then its code is 0. */
export interface FailedWrite {
  target: { kind: { apiVersion: string; kind: string }; key: Key };
  subresource: string | null;
  code: number;
  reason: string;
  message: string;
}

export type Verb = "read" | "create" | "patch" | "delete" | "impersonate" | "admit" | "mutate";

/** What a permission may be narrowed to. */
export interface Narrowing {
  namespaces?: string[];
  names?: string[];
  labels?: Labels;
  fields?: string[];
  throughAccount?: boolean;
}

/** The host refuses a read or a plan outside all of a module's permissions. */
export interface Permission extends Narrowing {
  group: string;
  resources: string[];
  verbs: Verb[];
}

export interface Description {
  name: string;
  version: string;
  summary?: string;
  /** Their schema, such as `fields({ salutation: "string" })`. Others are refused. */
  settings?: Json;
  crds?: Json[];
  manifests?: Json[];
  permissions?: Permission[];
  /** Each gauge's name and help. */
  gauges?: Record<string, string>;
  /** Gauges that are set to a Unix time in seconds, and exported as the seconds since. */
  ageGauges?: Record<string, string>;
}

export interface ReconcilerOptions {
  /** The default is the kind's plural. */
  name?: string;
  selector?: LabelSelector;
  /** Runs one subject at a time, writes included. */
  serial?: boolean;
}

export interface WebhookOptions {
  /** The default is CREATE and UPDATE. */
  operations?: ("CREATE" | "UPDATE" | "DELETE" | "CONNECT")[];
  subresource?: string;
  /** Lets a request pass when the function fails or no host answers. */
  failOpen?: boolean;
  timeoutSeconds?: number;
}

/** One request to the API server that awaits a verdict. */
export interface Review {
  /** The `request` of the AdmissionReview, with `operation` and `userInfo`. */
  request: Json;
  /** Empty in a DELETE. A mutator changes it in place. */
  object: Json;
  /** Absent in a CREATE. */
  oldObject?: Json;
  /** Shows the client a warning, whatever the verdict. */
  warn(message: string): void;
}
