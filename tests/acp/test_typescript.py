import json
import runpy

from tests.user import CHECKOUT

SCHEMA = CHECKOUT / "schema"


def test_the_shipped_types_are_those_of_the_schema(user):
    types = (SCHEMA / "policy.ts").read_text()
    assert types == runpy.run_path(SCHEMA / "typescript.py")["generate"](), "run python schema/typescript.py"
    for name, definition in json.loads(user.warden("policy", "schema").stdout)["$defs"].items():
        body = types.partition(f"export type {name} = ")[2].partition("\n};")[0]
        for key in definition["properties"]:
            assert f"\n  {key}{'' if key in definition.get('required', ()) else '?'}: " in body
    parsed = user.run("esbuild", "--loader=ts", input=types)
    assert parsed.returncode == 0, parsed.stderr
