"""Writes set-ups as Claude Code has them."""

import json

from transom.agent import Notice

RECORD = 'cat >>"$HOME/heard"'


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
    return path


def claude_settings(folder, name="settings.json", **content):
    return write(folder / ".claude" / name, content)


def hook(command, matcher="", **more):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]


def heard(home):
    """What the hook `RECORD` was given."""
    path = home.parent / "heard"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


async def notices(agent):
    await agent.session.idle()
    await agent.drain()
    return "\n".join(event.text for event in agent.of(Notice))
