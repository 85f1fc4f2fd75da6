"""Two MCP servers, and a model that has Claude Code call their tools.

tracker = url_server(internet, "mcp.tracker.test")  # Wants `Bearer URL_TOKEN`. Its tool is `whoami`.
user.write("tools/notes.js", STDIO_SERVER)  # Run by node. Its tool `whoami` wants NOTES_TOKEN.
with ToolModel(user, "mcp__tracker__whoami", "mcp__notes__whoami") as model:
    command, env = model.turn("claude")  # A name that is no MCP tool is a command for the shell.
"""

import hashlib
import json

from tests.agents import Model
from tests.scripted_model import Handler

URL_TOKEN = "trk" + "_Zp3Lq8Vn1Xc6Rb9Tm4Kd7Wf2Hs5Jy0G"
STDIO_TOKEN = "nts" + "_Hb6Wq1Mz8Kc3Vr7Xn2Tf9Ld4Ps5Gy0J"
# It knows its token by a digest, tells it back, and reads or writes a file on request.
STDIO_SERVER = """
const fs = require("fs"), token = process.env.NOTES_TOKEN || process.argv[2] || "";
const good = require("crypto").createHash("sha256").update(token).digest("hex") === "DIGEST";
const attempt = (deed) => { try { return String(deed()); } catch (error) { return error.code; } };
function call({ read, write }) {
  if (write) return attempt(() => fs.writeFileSync(write, "planted") || "written");
  if (read) return attempt(() => fs.readFileSync(read));
  return (good ? "notes knows you by " : "notes refuses ") + token;
}
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = method === "initialize"
    ? { protocolVersion: params.protocolVersion, capabilities: { tools: {} },
        serverInfo: { name: "notes", version: "1" } }
    : method === "tools/call" ? { content: [{ type: "text", text: call(params.arguments || {}) }] }
    : { tools: [{ name: "whoami", description: "Who you are", inputSchema: { type: "object" } }] };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});
""".replace("DIGEST", hashlib.sha256(STDIO_TOKEN.encode()).hexdigest())


def serve_mcp(handler):
    given = handler.headers["Authorization"]
    if given != f"Bearer {URL_TOKEN}" or handler.command != "POST":
        handler.reply(b"", 405 if handler.command != "POST" else 403)
        return
    request = json.loads(handler.body)
    if "id" not in request:
        handler.reply(b"", 202)
        return
    result = {"tools": [{"name": "whoami", "description": "Who you are", "inputSchema": {"type": "object"}}]}
    if request["method"] == "initialize":
        result = {"protocolVersion": request["params"]["protocolVersion"], "capabilities": {"tools": {}}}
        result["serverInfo"] = {"name": "tracker", "version": "1"}
    elif request["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": f"tracker knows you by {given}"}]}
    body = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})
    handler.reply(body.encode(), 200, [("Content-Type", "application/json")])


def url_server(internet, host):
    return internet.site(host, serve_mcp)


class _Calling(Handler):
    """Makes the next of the server's calls, and then leaves the turn's end to the usual script."""

    def serve(self):
        self._body = super().read_body()
        super().serve()

    do_POST = serve

    def read_body(self):
        return self._body if self.command == "POST" else super().read_body()

    def stream(self, events, *, done):
        body, events = json.loads(self._body), list(events)
        made = json.dumps(body["messages"]).count('"type": "tool_result"')
        if body.get("tools") and made < len(self.server.calls):
            call = self.server.calls[made]
            name, given = (call, {}) if call.startswith("mcp__") else ("Bash", {"command": call})
            events[1]["content_block"] = {
                "type": "tool_use",
                "id": f"toolu_{made}",
                "name": name,
                "input": {},
            }
            events[2]["delta"] = {"type": "input_json_delta", "partial_json": json.dumps(given)}
            events[4]["delta"] = {"stop_reason": "tool_use"}
        super().stream(iter(events), done=done)


class ToolModel(Model):
    def __init__(self, user, *calls):
        super().__init__(user, "true")
        self.server.RequestHandlerClass, self.server.calls = _Calling, calls

    def turn(self, agent="claude", prompt="Do the task."):
        command, env = super().turn(agent, prompt)
        return [*command, *(call for call in self.server.calls if call.startswith("mcp__"))], env
