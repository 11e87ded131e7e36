"""Writes skills for tests."""

import json
import zipfile
from textwrap import dedent

import psutil

from transom.agent.system.processes import is_alive


def skill_text(name, body="Do it well.", description=None, extra=""):
    description = description or f"Helps with {name}."
    return f"---\nname: {name}\ndescription: {description}\n{extra}---\n\n{body}\n"


def write_skill(shelf, name, body="Do it well.", *, description=None, extra="", tools=None):
    folder = shelf / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(skill_text(name, body, description, extra))
    if tools:
        write_tools(folder, tools)
    return folder


def write_tools(folder, source):
    """The source's first line is line 2 of the file."""
    (folder / "tools.py").write_text("from transom.agent import tool\n" + dedent(source).lstrip())


def returning(value, name="answer"):
    return f'@tool(read_only=True)\ndef {name}() -> str:\n    "Answer."\n    return {value!r}\n'


def offered(driver):
    return {spec.name: spec for spec in driver.model.requests[-1].tools}


def row(data, name):
    return next((each for each in data["skills"] if each["name"] == name), {})


def workers():
    found = []
    for child in psutil.Process().children():
        try:
            if is_alive(child) and any(part.endswith("skills.child") for part in child.cmdline()):
                found.append(child)
        except psutil.Error:
            continue
    return found


def write_cases(folder, **should_trigger):
    """Each is on a line of its own, from line 2."""
    cases = [json.dumps({"query": q, "should_trigger": s}) for q, s in should_trigger.items()]
    (folder / "evals").mkdir(exist_ok=True)
    (folder / "evals/triggers.json").write_text("[\n" + ",\n".join(cases) + "\n]\n")


DRAFT = """Here it is.

````markdown
---
name: Rotate Keys
description: Rotates keys: use when one has leaked.
allowed-tools: Bash
---

Run:

```json
[{"key": 1}]
```
````

```json
[{"query": "a key leaked", "should_trigger": true}, {"query": "list keys", "should_trigger": false}]
```
"""


def wheel(folder, name, version, source=""):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as file:
        file.writestr(f"{name}/__init__.py", f"VERSION = {version!r}\n{source}")
        file.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        file.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        file.writestr(f"{info}/RECORD", "")


def declaring(shelf, name, *dependencies, module="gadget"):
    """The dependencies are on line 3 and after."""
    listed = "".join(f"#   {json.dumps(each)},\n" for each in dependencies)
    block = f"# /// script\n# dependencies = [\n{listed}# ]\n# ///\n" if dependencies else ""
    (write_skill(shelf, name) / "tools.py").write_text(
        f"{block}from transom.agent import tool\nimport {module}\n\n@tool(read_only=True)\n"
        f"def {name}(times: int = 1) -> list[str]:\n    return [{module}.VERSION] * times\n"
    )
