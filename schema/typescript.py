"""Generates policy.ts from the policy's JSON Schema: `python schema/typescript.py`."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent
SCALARS = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}


def comment(schema, indent=""):
    text = " ".join(schema.get("description", "").replace("*/", "* /").split())
    return f"{indent}/** {text} */\n" if text else ""


def expression(schema):
    if schema is True or not schema.keys() & {"$ref", "const", "enum", "anyOf", "oneOf", "type"}:
        return "unknown"
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "const" in schema or "enum" in schema:
        return " | ".join(map(json.dumps, schema.get("enum") or [schema["const"]]))
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(dict.fromkeys(map(expression, choices)))
    if isinstance(schema["type"], list):
        return " | ".join(expression({**schema, "type": name}) for name in schema["type"])
    if schema["type"] == "array":
        return f"Array<{expression(schema.get('items', True))}>"
    if schema["type"] != "object":
        return SCALARS[schema["type"]]
    if "properties" not in schema:
        return f"Record<string, {expression(schema.get('additionalProperties', True))}>"
    members = (
        f"{comment(field, '  ')}  {name if name.isidentifier() else json.dumps(name)}"
        f"{'' if name in schema.get('required', ()) else '?'}: {expression(field)};\n"
        for name, field in schema["properties"].items()
    )
    return "{\n" + "".join(members) + "}"


def generate():
    path = FOLDER / "policy.schema.json"
    schema = json.loads(path.read_text(encoding="utf-8"))
    types = {"WardenPolicy": schema, **schema.get("$defs", {})}
    parts = (f"{comment(body)}export type {name} = {expression(body)};\n" for name, body in types.items())
    return "\n".join((f"// Generated from {path.name} by typescript.py. Do not edit.\n", *parts))


if __name__ == "__main__":
    (FOLDER / "policy.ts").write_text(generate(), encoding="utf-8")
