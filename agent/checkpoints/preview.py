"""Works out what an undo, redo, revert or rewind would do, and shows it as diffs.

Nothing here writes to the workspace.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from ..files.notebook import by_source
from ..files.text import digest
from ..protocol.approvals import FileDiff
from ..protocol.errors import ToolError
from ..protocol.text import counted
from . import bulk, history
from .database import Database, Halt, Halted
from .detect.scan import unscanned_folders
from .diffs import KINDS, DiffBuilder, coverage_note, show_bulk, source_notes
from .reversal import Conflict, Contents, overall_step, reverse_steps
from .tree import (
    ABSENT,
    CACHES,
    WHY_UNCOVERED,
    State,
    Step,
    Tree,
    net_steps,
    parents,
    shown_path,
    without_implied_folders,
)

Action = Literal["undo", "redo", "revert", "rewind"]
Rewrite = Callable[[bytes | None], bytes | None]
"""Gives a file's new content for its present one. None stands for no file."""
_EMPTY = digest(b"")
_PRUNED = "pruned to keep the checkpoint store under its size limit"


@dataclass(slots=True)
class Move:
    """What a restore will do to one path."""

    step: Step
    """From what is on disk to what should be."""
    notes: list[str] = field(default_factory=list[str])
    problem: str = ""
    """Why the path is left alone."""
    merged: bytes | None = None
    """The content to write, if it is not one from the store."""
    listed: bool = True
    """False for a folder that merely comes or goes with its files."""
    optional: bool = False
    """It may be another's work, so it is left out unless the user asks for it."""
    around_doubts: bool = False
    """It takes back the agent's part, and leaves the changes that may be another's."""
    manifests: tuple[bulk.Manifest, bulk.Manifest] | None = None
    """What the two states of a bulk step stand for."""


@dataclass(frozen=True, slots=True)
class Work:
    """The steps that a plan takes back, and the moves that do it."""

    action: Action
    subject: str
    steps: tuple[Step, ...]
    checkpoints: tuple[int, ...]
    last_restore: int | None
    moves: tuple[Move, ...] = ()
    origin: int = 0
    """The reply whose changes the model takes back."""


@dataclass(frozen=True, slots=True)
class Plan:
    """A previewed undo, redo, revert or rewind, ready to apply."""

    title: str
    files: tuple[FileDiff, ...]
    """From what is on disk now to what would be there. Never empty."""
    work: Work = field(repr=False, compare=False)
    """For `Journal.apply` alone."""
    prompt: int = 0
    """The log entry that began the oldest turn that it takes back, if that is known."""


def make_plan(
    db: Database,
    tree: Tree,
    session: str,
    action: Action,
    halt: Halt,
    since: int = 0,
    only: str = "",
) -> Plan | None:
    work = _since(db, session, since) if action == "rewind" else _choose(db, session, action)
    if work and only:
        work = _narrowed(work, only)
    return work and _planned(db, tree, session, work, halt)


def plan_last_change(db: Database, tree: Tree, session: str, halt: Halt) -> Plan | None:
    origin, steps = history.last_change(db, session)
    restore = history.last_restore(db, session)
    work = Work("undo", "the last change", tuple(steps), (), restore, origin=origin)
    return _planned(db, tree, session, work, halt) if steps else None


def _planned(db: Database, tree: Tree, session: str, work: Work, halt: Halt) -> Plan:
    caches = [
        step
        for checkpoint in work.checkpoints
        for step in history.steps_in_force(db, session, checkpoint, caches=True)
    ]
    work = replace(work, steps=(*work.steps, *caches))
    steps = list(work.steps)
    rows = db.rows("SELECT path FROM steps WHERE source = 'cache' AND undone_by IS NOT NULL")
    unlisted = {step.path for step in caches} | {os.fsdecode(path) for (path,) in rows}
    chains, origins = net_steps(steps), source_notes(steps)
    sure = net_steps([step for step in steps if not step.doubtful])
    doubted = {step.path for step in steps if step.doubtful}
    moves: dict[str, Move] = {}
    for path, chain in chains.items():
        if halt():
            raise Halted
        move = moves[path] = _move(db, tree, chain)
        if path in doubted:
            part = _move(db, tree, sure[path]) if path in sure else None
            if part and not part.problem and part.step.before != part.step.after:
                part.around_doubts, moves[path] = True, part
                part.notes.append("that change stays")
            else:
                move.optional = not move.problem
        moves[path].notes.insert(0, origins[path])
    moves = {p: m for p, m in moves.items() if m.problem or m.step.before != m.step.after}
    _check_folders(tree, moves)
    if _keep_renamed(moves):
        _check_folders(tree, moves)
    _add_missing_folders(tree, moves)
    named = {step.path for step in without_implied_folders([move.step for move in moves.values()])}
    diffs = DiffBuilder()
    files: list[FileDiff] = []
    for path, move in moves.items():
        if halt():
            raise Halted
        move.listed = path in named and path not in unlisted
        if move.listed and move.manifests:
            file = show_bulk(move.step, *move.manifests, [move.problem, *move.notes])
            files.append(replace(file, locked=bool(move.problem)))
        elif move.listed:
            contents = Contents(db)
            now, data = tree.current(path)
            contents.fresh[now.content] = data
            if move.merged is not None:
                contents.fresh[move.step.after.content] = move.merged
            notes = [move.problem, *move.notes]
            file = by_source(diffs.show(move.step, contents, notes, locked=bool(move.problem)))
            files.append(replace(file, optional=move.optional and not move.problem))
    if not files:
        # Say so, rather than go on to an older turn that the user did not ask about.
        idle = without_implied_folders([overall_step(chain) for chain in chains.values()] or steps)
        note = "needs no change"
        files = [FileDiff(step.shown, "", "", (), note=note, locked=True) for step in idle]
    if any(step.command for step in steps):
        note = f"not covered: {WHY_UNCOVERED['beyond']}"
        unseen = sorted({*unscanned_folders(db)} - {file.path for file in files})
        files += [FileDiff(folder, "", "", (), note=note, locked=True) for folder in unseen]
    title = f"{work.action.capitalize()} {work.subject}"
    prompt = history.prompt_of(db, min(work.checkpoints, default=0))
    return Plan(title, tuple(files), replace(work, moves=tuple(moves.values())), prompt)


def _narrowed(work: Work, shown: str) -> Work | None:
    """To one path, and the folders that came or went with it. Its turn is not over with that."""
    wanted = {step.path for step in work.steps if step.shown == shown}
    wanted |= {folder for path in wanted for folder in parents(path)}
    steps = tuple(step for step in work.steps if step.path in wanted)
    return replace(work, subject=shown, steps=steps, checkpoints=()) if steps else None


def plan_rewrite(
    db: Database, tree: Tree, session: str, subject: str, path: str, rewrite: Rewrite, mode: int
) -> Plan:
    """An undo of a part of one file, or of what no checkpoint holds. Redo takes it back."""
    now, old = tree.current(path)
    if now.kind not in ("file", "absent"):
        why = WHY_UNCOVERED.get(now.kind) or f"it is {KINDS[now.kind]}"
        raise ToolError(f"Left {path} alone: {why}.")
    new = rewrite(None if now == ABSENT else old)
    target = ABSENT if new is None else tree.state_of(new, mode or now.mode)
    if not target.covered:
        raise ToolError(f"Left {path} alone: {WHY_UNCOVERED[target.kind]}.")
    if target == now:
        raise ToolError(f"{path} no longer has that change.")
    moves = (Move(Step(path, now, target), merged=new),)
    work = Work("undo", subject, (), (), history.last_restore(db, session), moves)
    return Plan(f"Undo {subject}", (FileDiff(path, "", "", ()),), work)


def _choose(db: Database, session: str, action: Action) -> Work | None:
    restore = history.last_restore(db, session)
    if action == "redo":
        rows = db.rows("SELECT path, before, after FROM restored WHERE restore = ?", restore)
        steps = tuple(history.step_from(*row)._replace(source="restore") for row in rows)
        subject = db.value("SELECT subject FROM restores WHERE id = ?", restore)
        return Work(action, subject, steps, (), restore) if steps else None
    if action == "undo":
        if (checkpoint := history.next_to_undo(db, session)) is None:
            return None
        subject = f"“{checkpoint.label}”" if checkpoint.label else "the last turn"
        if checkpoint.pruned:
            raise ToolError(f"Cannot undo {subject}: its checkpoint was {_PRUNED}.")
        steps = tuple(history.steps_in_force(db, session, checkpoint.id))
        return Work(action, subject, steps, (checkpoint.id,), restore)
    standing = history.standing_checkpoints(db, session)
    kept = tuple(checkpoint.id for checkpoint in standing if not checkpoint.pruned)
    lost = len(standing) - len(kept)
    in_force = history.steps_in_force(db, session)
    if not net_steps(in_force):
        if lost:
            raise ToolError(f"Cannot revert: this session's checkpoints were {_PRUNED}.")
        return None
    subject = "the whole session"
    if lost:
        subject = f"the session, except {counted(lost, 'older turn')} {_PRUNED}"
    return Work(action, subject, tuple(in_force), kept, restore)


def _since(db: Database, session: str, entry: int) -> Work | None:
    if (first := history.first_since(db, session, entry)) is None:
        return None
    later = [each for each in history.standing_checkpoints(db, session) if each.id >= first]
    if any(each.pruned for each in later):
        raise ToolError(f"Cannot rewind the files that far: a checkpoint was {_PRUNED}.")
    steps = [step for each in later for step in history.steps_in_force(db, session, each.id)]
    steps.sort(key=lambda step: step.seq)
    if not net_steps(steps):
        return None
    subject = f"“{later[-1].label}” and what followed"
    ids = tuple(each.id for each in later)
    return Work("rewind", subject, tuple(steps), ids, history.last_restore(db, session))


def _move(db: Database, tree: Tree, chain: list[Step]) -> Move:
    if chain[0].before.kind == "bulk":
        return _bulk_move(db, tree, chain)
    gap = coverage_note(chain)
    covered = [step for step in chain if step.covered]
    whole = overall_step(covered or chain)
    backward = whole._replace(before=whole.after, after=whole.before)
    if not covered:
        return Move(backward, problem=gap)
    now, data = tree.current(whole.path)
    if not now.covered:
        return Move(
            backward._replace(before=now), problem=f"not covered: {WHY_UNCOVERED[now.kind]}"
        )
    contents = Contents(db)
    contents.fresh[now.content] = data
    try:
        target = reverse_steps(covered, now, contents)
        contents.of(target)
    except Conflict as conflict:
        return Move(backward._replace(before=now), [gap], f"conflict: {conflict}")
    step = whole._replace(before=now, after=target)
    if now == target:
        return Move(step, problem=gap)
    merged = target.content != whole.before.content
    notes = [gap, "merged around other edits" if merged else ""]
    return Move(step, notes, merged=contents.fresh.get(target.content) if merged else None)


def _bulk_move(db: Database, tree: Tree, chain: list[Step]) -> Move:
    last = chain[-1]
    try:
        now, target, changed = bulk.take_back(tree, list(map(Contents(db).manifests, chain)))
    except Conflict as conflict:
        return Move(last, problem=f"conflict: {conflict}", manifests=({}, {}))
    before, after = (bulk.stored(each, last.after.mode)[0] for each in (now, target))
    move = Move(last._replace(before=before, after=after), manifests=(now, target))
    if changed and now:
        move.notes.append(f"not the {counted(changed, 'file')} changed since")
    elif changed:
        move.problem = "conflict: it was changed since"
    return move


def _keep_renamed(moves: dict[str, Move]) -> bool:
    """A renamed file that cannot have its old name back must keep the new one."""
    blocked = {
        move.step.after.content: move.step.shown
        for move in moves.values()
        if move.problem and move.step.after.kind == "file" and move.step.after.content != _EMPTY
    }
    kept = [
        move
        for move in moves.values()
        if not move.problem
        and move.step.before.content in blocked
        and move.step.before.content != move.step.after.content
    ]
    for move in kept:
        move.problem = f"conflict: it holds the earlier {blocked[move.step.before.content]}"
    return bool(kept)


def _add_missing_folders(tree: Tree, moves: dict[str, Move]) -> None:
    """Folders that others removed since are made again as moves, so that redo removes them."""
    creations = [p for p, move in moves.items() if not move.problem and move.step.before == ABSENT]
    for folder in {folder for path in creations for folder in parents(path)} - moves.keys():
        if tree.current(folder)[0] == ABSENT:
            moves[folder] = Move(Step(folder, ABSENT, State("folder", 0o755)))


def _check_folders(tree: Tree, moves: dict[str, Move]) -> None:
    """Lock what would remove a folder that still holds something, or needs one that cannot be."""

    def becomes(path: str, kind: str) -> bool:
        if (move := moves.get(f"{path}/")) and move.manifests:
            return kind == "absent" and move.manifests[1].get(path) == ""
        move = moves.get(path)
        return move is not None and not move.problem and move.step.after.kind == kind

    for path, move in sorted(moves.items(), reverse=True):
        if move.problem or move.step.before.kind != "folder" or move.step.after.kind == "folder":
            continue
        try:
            names = set(os.listdir(tree.locate(path))) - CACHES
        except OSError:
            move.problem = "conflict: the folder cannot be read"
            continue
        if not all(becomes(f"{path}/{name}", "absent") for name in names):
            move.problem = "conflict: the folder holds other files"
    for path, move in moves.items():
        if not move.problem and move.step.before.kind == "absent" and parents(path):
            obstacle = tree.obstacle(path)
            if obstacle and not becomes(obstacle, "folder"):
                move.problem = f"conflict: {shown_path(obstacle)} is no longer a folder"
            for parent in filter(None, map(moves.get, parents(path))):
                if parent.problem and parent.step.before == ABSENT:
                    move.problem = f"conflict: {parent.step.shown} was deleted since"
