"""Prints the table of keys in docs/policy.md, from the policy's JSON Schema."""

from collections.abc import Iterator
from typing import Any

from warden.policy.listing import json_schema

DEFINITIONS = json_schema()["$defs"]
WORDS = {"string": "text", "integer": "number"}


def resolved(node: dict[str, Any]) -> dict[str, Any]:
    if "anyOf" in node:
        node = next(choice for choice in node["anyOf"] if choice.get("type") != "null")
    return DEFINITIONS[node["$ref"].rpartition("/")[2]] if "$ref" in node else node


def shape(node: dict[str, Any]) -> str:
    if "enum" in node:
        return ", ".join(f"`{choice}`" for choice in node["enum"])
    if node["type"] == "array":
        item = resolved(node["items"])
        return f"list of {shape(item)}" if "enum" in item else "list"
    return "`{soft, hard}`" if node.get("title") == "Threshold" else WORDS.get(node["type"], "mapping")


def rows(prefix: str, parent: dict[str, Any]) -> Iterator[str]:
    for name, field in parent["properties"].items():
        node, key = resolved(field), prefix + name
        if "description" in field:
            required = " Required." if name in parent["required"] else ""
            yield f"| `{key}` | {shape(node)} | {field['description']}{required} |"
        below = {"": node, "[]": node.get("items"), ".NAME": node.get("additionalProperties")}
        for step, inner in below.items():
            part = resolved(inner or {})
            if "properties" in part and part["title"] not in ("Document", "Threshold"):
                yield from rows(f"{key}{step}.", part)


if __name__ == "__main__":
    print("| Key | Value | Meaning |\n|---|---|---|", *rows("", DEFINITIONS["Document"]), sep="\n")
