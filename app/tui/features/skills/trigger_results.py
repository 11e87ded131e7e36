"""How a run of a skill's trigger tests is drawn in the editor."""

from collections.abc import Sequence

from .....agent.features.skills.service import Report
from .....agent.protocol.text import one_line
from .....widgets.lines.blocks import Block, Part, text_parts

_INDENT = (("  ", ""),)
_MARKS = {"miss": ("✗", "error"), "error": ("!", "warning"), "pass": ("✓", "muted")}


class TriggerResults(Block):
    """The score, then the misses, the errors and the passes."""

    def __init__(self, report: Report, description: str, *, running: bool) -> None:
        """`description` is the one in the editor now."""
        self._report, self._running = report, running
        self._is_outdated = description != report.description

    @property
    def source(self) -> str:
        return self._report.text()

    def build(self) -> Sequence[Part]:
        report = self._report
        done, all_pass = len(report.outcomes), report.count("pass") == report.total
        if self._running:
            status, role = f"asking {done + 1} of {report.total}…", "primary"
        elif done < report.total:
            status, role = f"stopped after {done} of {report.total}", "warning"
        else:
            status, role = report.score, "success" if all_pass else "error"
        parts = [*text_parts(f"Trigger tests · {status}", f"{role} bold")]
        if self._is_outdated:
            parts += text_parts("The description has changed since this run.", "warning")
        for problem in report.problems:
            parts += text_parts(f"! {problem}", "warning")
        for each in sorted(report.outcomes, key=lambda each: [*_MARKS].index(each.verdict)):
            mark, role = _MARKS[each.verdict]
            wanted = "should open" if each.case.should_trigger else "should not"
            parts += text_parts(f"{mark} {wanted}: {one_line(each.case.query, 160)}", role)
            if each.what:
                parts += text_parts(each.what, "", _INDENT)
        return parts
