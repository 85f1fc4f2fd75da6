"""JUnit XML, as test runners write it and as CI systems read it."""

import re
from typing import Literal
from xml.etree import ElementTree

from msgspec import Struct

from warden.base.errors import WardenError
from warden.base.messages import printable
from warden.contract.model import Verdict

_FILE_NAME = re.compile(r"\.[cm]?[jt]sx?$")


class Case(Struct, frozen=True):
    id: str
    status: Literal["passed", "failed", "skipped"]
    detail: str = ""
    whole_file: bool = False  # It stands for a file that did not load, and goes when the file is mended.


class _NoDoctype(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise WardenError("the test report has a DOCTYPE, which JUnit XML does not need")


def read(data: bytes) -> list[Case]:
    try:
        root = ElementTree.fromstring(data, ElementTree.XMLParser(target=_NoDoctype()))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise WardenError(f"the test report is not XML: {error}") from None
    cases, pending = [], [(root, "")]
    while pending:
        element, suites = pending.pop()
        if element.tag == "testcase":
            cases.append(_case(element, suites))
            continue
        name = element.get("name", "") if element.tag == "testsuite" else ""
        pending += [(child, f"{suites}{name}::"[-500:] if name else suites) for child in reversed(element)]
    return cases


def _case(element: ElementTree.Element, suites: str) -> Case:
    group, name = element.get("classname", ""), element.get("name", "")
    # Node's runner calls every class "test", and tells tests apart by their suites.
    test = suites + name if group == "test" else f"{group}::{name}" if group else name
    trouble = next((child for child in element if child.tag in ("failure", "error")), None)
    skipped = element.find("skipped") is not None or element.get("status") in (
        "notrun",
        "disabled",
        "skipped",
    )
    if trouble is None and not skipped:
        return Case(test, "passed")
    whole_file = not group or bool(_FILE_NAME.search(name))
    if trouble is None:
        return Case(test, "skipped", "", whole_file)
    message, text = trouble.get("message", "").strip(), (trouble.text or "").strip()
    return Case(test, "failed", (text if whole_file else message) or message or text, whole_file)


def write(verdict: Verdict) -> str:
    """A check that is not required cannot fail the build, so it is reported as skipped."""
    suite = ElementTree.Element(
        "testsuite", name=printable(verdict.contract), tests=str(len(verdict.results))
    )
    for result in verdict.results:
        about = {"classname": printable(verdict.contract), "name": printable(result.name)}
        case = ElementTree.SubElement(suite, "testcase", about, time=str(result.seconds))
        evidence = printable(result.evidence, keep="\n\t")
        if result.passed:
            ElementTree.SubElement(case, "system-out").text = evidence
        else:
            tag = "skipped" if not result.required else "failure" if result.status == "fail" else "error"
            ElementTree.SubElement(case, tag, message=evidence.partition("\n")[0]).text = evidence
    for attribute, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode").encode("ascii", "xmlcharrefreplace").decode()
