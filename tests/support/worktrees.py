"""A repository with a worktree, and sessions in it."""

from contextlib import asynccontextmanager

from support.kernel import running
from support.sandbox import picture as with_git_file
from transom.agent import Answer, Notice, Slash, load_settings
from transom.agent.features.worktrees.service import open_worktree

LINES = "".join(f"line {n}\n" for n in range(1, 31))


def edited(text=LINES, **lines):
    """`edited(_3="x")` has `x` in place of line 3."""
    for name, new in lines.items():
        text = text.replace(f"line {name[1:]}\n", f"{new}\n")
    return text


def picture(folder):
    return {name: each for name, each in with_git_file(folder).items() if name != ".git"}


def opened(workspace, name="fix", **settings):
    return open_worktree(load_settings(workspace=workspace, **settings), name)


@asynccontextmanager
async def in_worktree(workspace, name="fix", **settings):
    async with running(tree := opened(workspace, name), **settings) as agent:
        yield agent, tree


async def command(agent, line, *answers):
    """Answers each question, with a bool or with `Answer`'s fields; gives them and the notice."""
    await agent.drain()
    agent.submit(Slash(line))
    asked = []
    for each in answers:
        fields = each if isinstance(each, dict) else {}
        asked.append(approval := await agent.approval())
        agent.submit(Answer(approval.id, each is not False, **fields))
    said = await agent.next(Notice)
    await agent.session.idle()
    return *asked, said.text
