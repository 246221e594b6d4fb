"""The JSON report of a check, as a test runner shows it."""

import json
from collections import Counter
from typing import Any
from xml.etree import ElementTree

from nncheck.reports.terminal import printable

Json = dict[str, Any]
ELEMENTS = {"fail": "failure", "error": "error", "known": "skipped", "unsupported": "skipped"}


def headline(finding: Json) -> str:
    return ": ".join(filter(None, (finding["where"], finding["wrong"])))


def summary(clause: Json) -> str:
    findings = clause.get("findings")
    why = headline(findings[0]) if findings else clause.get("reason")
    return printable(": ".join(filter(None, (clause["verdict"], why))))


def reproduction(finding: Json) -> str:
    """Its script, or its operations where the backend is not a Python package."""
    text = finding["repro"] or "\n".join(map(json.dumps, finding["program"]["ops"]))
    return "\n".join(map(printable, text.splitlines()))


def explanation(clause: Json) -> str:
    """The findings that decide the verdict."""
    parts = [
        f"{printable(headline(finding))}\n{printable(finding['detail'])}\n\n{reproduction(finding)}"
        for finding in clause.get("findings", ())
        if finding["verdict"] != "known" or clause["verdict"] == "known"
    ]
    return "\n\n".join(parts) or summary(clause)


def junit_xml(report: Json) -> str:
    counts = Counter(ELEMENTS.get(clause["verdict"]) for clause in report["clauses"])
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name=printable(f"nnspec: {report['backend']}"),
        tests=str(counts.total()),
        failures=str(counts["failure"]),
        errors=str(counts["error"]),
        skipped=str(counts["skipped"]),
    )
    properties = ElementTree.SubElement(suite, "properties")
    for name in ("profile", "seed", "stopped"):
        if report[name] is not None:
            ElementTree.SubElement(properties, "property", name=name, value=str(report[name]))
    for clause in report["clauses"]:
        topic = clause["id"].partition(".")[0]
        case = ElementTree.SubElement(
            suite, "testcase", classname=f"nnspec.{topic}", name=clause["id"]
        )
        if tag := ELEMENTS.get(clause["verdict"]):
            ElementTree.SubElement(case, tag, message=summary(clause)).text = explanation(clause)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"
