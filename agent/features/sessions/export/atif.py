"""A transcript in the Agent Trajectory Interchange Format, as Harbor's models define it."""

from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version

from pydantic_core import to_json

from ....protocol.messages import Json
from .transcript import Call, File, Note, Prompt, Step, Transcript

SCHEMA = "ATIF-v1.7"
"""The first that can embed a sub-agent's trajectory."""
_TOTALS = "The totals include sub-agents and side requests, such as summaries, which are no steps."


def render(transcript: Transcript) -> str:
    whole = _trajectory(transcript, transcript.id, version("transom"))
    return to_json(whole, indent=2, ensure_ascii=True, inf_nan_mode="strings").decode() + "\n"


def _trajectory(transcript: Transcript, session: str, release: str) -> Json:
    steps: list[Json] = []
    agents: list[Transcript] = []

    def add(time: float, source: str, message: str | list[Json], **more: object) -> None:
        stamp = datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
        step = {"step_id": len(steps) + 1, "timestamp": stamp, "source": source, "message": message}
        steps.append(step | _given(**more))

    if transcript.system or not transcript.items:  # a trajectory needs a step
        add(transcript.time, "system", transcript.system)
    for item in transcript.items:
        match item:
            case Prompt():
                typed = item.typed if item.typed != item.text else None
                extra = _given(typed=typed, steering=item.steers or None)
                add(item.time, "user", _content(item.text, item.files), extra=extra)
            case Step():
                agents += (agent for call in item.calls for agent in call.agents)
                add(item.time, "agent", item.reply.text, **_reply(item))
            case Call():
                command = item.result.target if item.result else ""
                add(item.time, "user", f"!{command}", observation={"results": [_result(item)]})
            case Note():
                extra: Json = {"kind": item.kind}
                if item.kind == "compaction":  # as Harbor's own agents mark one
                    extra["context_management"] = {"type": "compaction", "boundary": "replace"}
                told = item.text if item.kind in ("note", "compaction") else ""
                add(item.time, "system", told or f"{item.title}. {item.text}".strip(), extra=extra)
            case Transcript():
                agents.append(item)
                results = [{"subagent_trajectory_ref": _references([item])}]
                add(item.time, "system", f"{item.title} started.", observation={"results": results})
    model = next((step.model for step in transcript.steps if step.model), None)
    return _given(
        schema_version=SCHEMA,
        session_id=session,
        trajectory_id=transcript.id,
        agent=_given(name="transom", version=release, model_name=model),
        steps=steps,
        notes=_TOTALS,
        final_metrics=_given(
            total_prompt_tokens=transcript.usage.input_tokens,
            total_completion_tokens=transcript.usage.output_tokens,
            total_cached_tokens=transcript.usage.cached_tokens,
            total_cost_usd=transcript.cost,
            total_steps=len(steps),
        ),
        extra={"title": transcript.title, "workspace": transcript.workspace},
        subagent_trajectories=[_trajectory(each, session, release) for each in agents],
    )


def _reply(step: Step) -> Json:
    reply, usage = step.reply, step.reply.usage
    results = [
        {"source_call_id": call.id, **_result(call)}
        for call in step.calls
        if call.result or call.agents
    ]
    metrics = usage and _given(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens,
        cost_usd=reply.cost,
    )
    return {
        "model_name": step.model or None,
        "reasoning_content": reply.reasoning or None,
        "tool_calls": [*map(_call, step.calls)],
        "observation": _given(results=results),
        "metrics": metrics,
        "llm_call_count": 1,
        "extra": _given(truncated=reply.truncated or None),
    }


def _call(call: Call) -> Json:
    named = {"tool_call_id": call.id, "function_name": call.name}
    if isinstance(call.arguments, str):
        return {**named, "arguments": {}, "extra": {"raw_arguments": call.arguments}}
    return {**named, "arguments": call.arguments}


def _result(call: Call) -> Json:
    result = call.result
    extra = result and _given(
        status=result.status,
        exit_code=result.exit_code,
        seconds=result.seconds,
        approval=_given(**call.decision),
        changed=[*map(asdict, result.changed)],
        diff=call.diff or None,
    )
    content = result and _content(result.text, call.files)
    return _given(content=content, subagent_trajectory_ref=_references(call.agents), extra=extra)


def _references(agents: list[Transcript]) -> list[Json]:
    return [{"trajectory_id": each.id, "extra": {"name": each.title}} for each in agents]


def _content(text: str, files: list[File]) -> str | list[Json]:
    parts: list[Json] = [{"type": "text", "text": text}]
    for each in files:
        if each.image:
            source = {"media_type": each.media_type, "path": str(each.image)}
            parts.append({"type": "image", "source": source})
        else:
            parts.append({"type": "text", "text": f"[Attached: {each.name}]"})
    return parts if files else text


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}
