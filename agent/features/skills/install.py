"""Copies skills from a folder or a git repository. None of their code is run."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from ...files import fetch
from ...protocol.text import one_line, slug
from .library import Skill, skills_in


@contextmanager
def fetched(source: str, env: dict[str, str]) -> Generator[list[Skill]]:
    """The skills there, for as long as the context lasts."""
    with fetch.fetched(source, env) as folder:
        yield skills_in(folder)


def describe(skill: Skill) -> str:
    lines = [f"{skill.name}: {one_line(skill.document.description, 300)}"]
    if skill.code:
        lines.append(f"  Python tools, run on this machine: {', '.join(skill.code.tools) or '?'}")
    lines += fetch.inventory(skill.folder)
    return "\n".join([*lines, *(f"  {each.level}: {each}" for each in skill.problems)])


def destination(skill: Skill, shelf: Path) -> Path:
    return shelf / (slug(skill.name)[:64] or "skill")
