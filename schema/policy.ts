// Generated from policy.schema.json by typescript.py. Do not edit.

export type WardenPolicy = Document;

/** A Warden policy. Every part is optional. */
export type Document = {
  /** When its rules are consulted; capped by the file's origin. */
  scope?: "organization" | "session" | "team" | null;
  /** The document's own revision number. */
  version?: number;
  /** After this time Warden refuses to work under it. */
  expires?: string | null;
  /** In the system's or user's file: the HTTPS URL of the organization's document. */
  source?: string;
  filesystem?: Filesystem;
  env?: Env;
  network?: Network;
  /** Values that the proxy adds to requests. */
  credentials?: Array<Credential>;
  agent?: Agent;
  /** The first that matches decides. */
  rules?: Array<Rule>;
  limits?: Limits;
  mcp?: Mcp;
  harnesses?: Harnesses;
  /** More documents in the same file. */
  policies?: Array<Document>;
};

export type Filesystem = {
  /** Folders offered for reading, relative to the policy file. */
  read?: Array<string>;
  /** Folders offered for writing, relative to the policy file. */
  write?: Array<string>;
  /** Path patterns that are absent inside. */
  deny?: Array<string>;
};

export type Env = {
  /** The only variables that pass. Without it all pass, secret ones as placeholders. */
  allow?: Array<string> | null;
};

export type Network = {
  /** Hosts that the program may reach, beside its profile's. `[]` also closes the package registries. */
  allow?: Array<string> | null;
  /** Ports inside that are opened on 127.0.0.1 outside. */
  publish?: Array<number>;
  /** Hosts for an ACP agent's fetch tool. */
  fetch?: Array<string>;
};

/** The proxy puts the real value in one header, for one host. */
export type Credential = {
  /** The one host that receives the value. */
  host: string;
  /** The header that carries it. */
  header?: string;
  /** The variable that holds the value. */
  env?: string;
  /** In place of `env`: the file that holds it. */
  file?: string;
  /** The field of `file`. */
  field?: string;
  /** The format of `file`, if its name does not tell. */
  format?: "dotenv" | "ini" | "json" | "jsonc" | "toml" | "yaml" | null;
  /** Text before the value, such as `Bearer `. */
  prefix?: string | null;
};

export type Agent = {
  /** The folder to work in, relative to the policy file; needs a grant. */
  workspace?: string;
  redaction?: Redaction;
  secret_exec?: SecretExec;
};

export type Redaction = {
  /** With `review`, edits are always staged. */
  apply?: "live" | "review";
  /** More variables to replace by placeholders. */
  env?: Array<string>;
  /** More fields to hide. */
  files?: Array<Declared>;
  /** `PATTERN` or `PATTERN#FIELD`: never hidden automatically. */
  reveal?: Array<string>;
};

/** Fields to hide in the files that match. */
export type Declared = {
  /** A path pattern. */
  path: string;
  /** How the file is parsed. */
  format: "dotenv" | "ini" | "json" | "jsonc" | "toml" | "yaml";
  /** Variable names, JSON Pointers or dotted paths; `*` is every field. */
  fields: Array<string>;
};

export type SecretExec = {
  /** Fixed requests, by name. */
  profiles?: Record<string, Request>;
};

/** One HTTPS GET that Warden makes for `warden agent exec`. */
export type Request = {
  /** Its host must be listed exactly in `network.allow`. */
  url: string;
  /** The variable that holds the credential. */
  env: string;
  /** The header that carries it. Without it, a Bearer token. */
  header?: string;
};

/** A rule matches an action when every key that it gives matches. */
export type Rule = {
  /** Unique in its document; shown in every decision. */
  name: string;
  /** What happens to a matching action. */
  decision: "allow" | "ask" | "deny";
  /** What the action does. */
  classes?: Array<"buy" | "delete" | "execute" | "read" | "send" | "write">;
  /** The ACP kind of the tool. */
  kinds?: Array<"delete" | "edit" | "execute" | "fetch" | "move" | "other" | "read" | "search" | "switch_mode" | "think">;
  /** The path's side of the workspace. */
  where?: "any" | "inside" | "outside";
  /** Path patterns; any may match. */
  paths?: Array<string>;
  /** Regular expressions, searched for in a shell command. */
  commands?: Array<string>;
  /** Patterns for the tool's name, such as `mcp__mail__*`. */
  tools?: Array<string>;
  /** Hosts. Only a rule with this key applies to connections. */
  hosts?: Array<string>;
  /** Shown with the decision. */
  reason?: string | null;
};

export type Limits = {
  /** Tool calls in an ACP session. */
  tool_calls?: Threshold | null;
  /** ACP terminals open at once. */
  terminals_open?: Threshold | null;
  /** Bytes written in an ACP session. */
  bytes_written?: Threshold | null;
};

export type Threshold = {
  /** Past this figure the person is asked once. */
  soft: number;
  /** Past this figure the action is refused. */
  hard: number;
};

export type Mcp = {
  /** The MCP servers, by name, that an editor may hand to the agent. */
  allow?: Array<string>;
};

export type Harnesses = {
  /** The harnesses that `warden acp` may start. Empty: all. */
  admit?: Array<string>;
  /** Read for Agent Shield's files; has no effect. */
  credentials?: "account" | "either" | "platform";
};
