"""One constructed run, as each format writes it.

A run is a list of the user's messages, as text, and of the agent's: `Acts`. Each writer gives a file's lines.
"""

import json
from datetime import UTC, datetime
from typing import NamedTuple

from tests.traces.constructed import log_header, sample


class Made(NamedTuple):
    id: str
    tool: str
    args: dict
    output: str | None


class Acts(NamedTuple):
    said: str
    calls: list[Made]

    @property
    def answered(self):
        return [call for call in self.calls if call.output is not None]


def when(second):
    return datetime.fromtimestamp(1_800_000_000 + second, UTC).isoformat()


def messages(run, user, agent, results):
    return [
        message
        for move in run
        for message in ([user(move)] if isinstance(move, str) else [*agent(move), *results(move.answered)])
    ]


def grouped(role, key, blocks):
    return [{"role": role, key: blocks}] if blocks else []


def openai_call(call):
    function = {"name": call.tool, "arguments": json.dumps(call.args)}
    return {"id": call.id, "type": "function", "function": function}


def openai(run):
    return messages(
        run,
        lambda text: {"role": "user", "content": text},
        lambda acts: [
            {"role": "assistant", "content": acts.said, "tool_calls": [*map(openai_call, acts.calls)]}
        ],
        lambda calls: [{"role": "tool", "tool_call_id": c.id, "content": c.output} for c in reversed(calls)],
    )


def responses(run):
    def agent(acts):
        yield {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": acts.said}],
        }
        for call in acts.calls:
            yield {"type": "function_call", "call_id": call.id} | openai_call(call)["function"]

    return messages(
        run,
        lambda text: {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]},
        agent,
        lambda calls: [{"type": "function_call_output", "call_id": c.id, "output": c.output} for c in calls],
    )


def blocks(run, text, call, result, roles=("assistant", "user"), key="content"):
    return messages(
        run,
        lambda said: {"role": "user", key: [text(said)]},
        lambda acts: grouped(roles[0], key, [text(acts.said), *map(call, acts.calls)]),
        lambda calls: grouped(roles[1], key, [*map(result, calls)]),
    )


def typed_text(text):
    return {"type": "text", "text": text}


def tool_use(call):
    return {"type": "tool_use", "id": call.id, "name": call.tool, "input": call.args}


def anthropic(run):
    return blocks(
        run, typed_text, tool_use, lambda c: {"type": "tool_result", "tool_use_id": c.id, "content": c.output}
    )


def gemini(run):
    return blocks(
        run,
        lambda text: {"text": text},
        lambda c: {"functionCall": {"name": c.tool, "args": c.args}},
        lambda c: {"functionResponse": {"name": c.tool, "response": c.output}},
        ("model", "user"),
        "parts",
    )


def bedrock(run):
    return blocks(
        run,
        lambda text: {"text": text},
        lambda c: {"toolUse": {"toolUseId": c.id, "name": c.tool, "input": c.args}},
        lambda c: {"toolResult": {"toolUseId": c.id, "content": [{"text": c.output}]}},
    )


def vercel(run):
    return blocks(
        run,
        typed_text,
        lambda c: {"type": "tool-call", "toolCallId": c.id, "toolName": c.tool, "input": c.args},
        lambda c: {"type": "tool-result", "toolCallId": c.id, "output": {"type": "text", "value": c.output}},
        ("assistant", "tool"),
    )


def vercel_interface(run):
    def part(call):
        return {"type": f"tool-{call.tool}", "toolCallId": call.id, "input": call.args, "output": call.output}

    return messages(
        run,
        lambda text: {"role": "user", "parts": [typed_text(text)]},
        lambda acts: grouped(
            "assistant", "parts", [{"type": "step-start"}, typed_text(acts.said), *map(part, acts.calls)]
        ),
        lambda calls: [],
    )


def langchain_messages(run):
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    def agent(acts):
        calls = [{"id": c.id, "name": c.tool, "args": c.args} for c in acts.calls]
        raw = {"tool_calls": [*map(openai_call, acts.calls)]}
        return [
            AIMessage(
                [typed_text(acts.said), *map(tool_use, acts.calls)], tool_calls=calls, additional_kwargs=raw
            )
        ]

    return messages(
        run, HumanMessage, agent, lambda calls: [ToolMessage(c.output, tool_call_id=c.id) for c in calls]
    )


def langchain(run):
    from langchain_core.load import dumpd
    from langchain_core.messages import message_to_dict

    forms = (dumpd, message_to_dict, lambda message: message.model_dump())
    return [forms[number % 3](message) for number, message in enumerate(langchain_messages(run))]


def adk(run):
    is_users = [one["role"] == "user" and "text" in one["parts"][0] for one in gemini(run)]
    events = [
        {"author": "user" if own else "root", "content": one}
        for own, one in zip(is_users, gemini(run), strict=True)
    ]
    return [{"id": "run", "appName": "app", "events": events}]


def tau2(run):
    listed = messages(
        run,
        lambda text: {"role": "user", "content": text},
        lambda acts: [
            {"role": "user", "content": None, "tool_calls": [{"id": "u", "name": "toggle", "arguments": {}}]},
            {"role": "tool", "id": "u", "content": "on", "requestor": "user"},
            {
                "role": "assistant",
                "content": acts.said,
                "tool_calls": [{"id": c.id, "name": c.tool, "arguments": c.args} for c in acts.calls],
            },
        ],
        lambda calls: [{"role": "tool", "id": c.id, "content": c.output} for c in reversed(calls)],
    )
    simulation = {"id": "run", "task_id": "1", "termination_reason": "user_stop", "messages": listed}
    return [{"info": {}, "simulations": [simulation]}]


def claude_line(number, message, **fields):
    own = {"uuid": f"u{number}", "parentUuid": f"u{number - 1}", "timestamp": when(number)}
    return {"type": message["role"], "sessionId": "run", "message": message, **own, **fields}


def claude_code(run, start=0, **fields):
    split = [message | {"content": [block]} for message in anthropic(run) for block in message["content"]]
    return [claude_line(number, message, **fields) for number, message in enumerate(split, start)]


def codex(run, start=0, **header):
    lines = [("session_meta", {"id": "run"} | header)]
    for item in responses(run):
        lines.append(("response_item", item))
        if item.get("role") == "user":
            lines.append(("event_msg", {"type": "user_message", "message": item["content"][0]["text"]}))
    return [
        {"timestamp": when(n), "type": kind, "payload": one} for n, (kind, one) in enumerate(lines, start)
    ]


def copilot(run):
    def agent(acts):
        requests = [{"toolCallId": c.id, "name": c.tool, "arguments": c.args} for c in acts.calls]
        yield "assistant.message", {"content": acts.said, "toolRequests": requests}
        for call in acts.calls:
            yield (
                "tool.execution_start",
                {"toolCallId": call.id, "toolName": call.tool, "arguments": call.args},
            )

    events = messages(
        run,
        lambda text: ("user.message", {"content": text}),
        agent,
        lambda calls: [
            ("tool.execution_complete", {"toolCallId": c.id, "result": {"content": c.output}}) for c in calls
        ],
    )
    return [{"type": kind, "data": data} for kind, data in [("session.start", {"sessionId": "run"}), *events]]


def gemini_cli(run):
    def agent(acts):
        calls = [{"id": c.id, "name": c.tool, "args": c.args} for c in acts.calls]
        message = {"id": acts.calls[0].id, "type": "gemini", "content": acts.said, "toolCalls": calls}
        results = [
            c.output and [{"functionResponse": {"response": {"output": c.output}}}] for c in acts.calls
        ]
        answered = [call | {"result": result} for call, result in zip(calls, results, strict=True)]
        return [message, message | {"toolCalls": answered}, {"$set": {"lastUpdated": when(0)}}]

    listed = messages(
        run, lambda text: {"type": "user", "content": [{"text": text}]}, agent, lambda calls: []
    )
    return [{"sessionId": "run", "projectHash": "p"}, *listed]


def atif(run, **fields):
    def agent(acts):
        calls = [{"tool_call_id": c.id, "function_name": c.tool, "arguments": c.args} for c in acts.calls]
        results = [{"source_call_id": c.id, "content": c.output} for c in reversed(acts.answered)]
        return [
            {
                "source": "agent",
                "message": acts.said,
                "tool_calls": calls,
                "observation": {"results": results},
            }
        ]

    steps = messages(run, lambda text: {"source": "user", "message": text}, agent, lambda calls: [])
    return [
        {"schema_version": "ATIF-v1.7", "session_id": "run", "agent": {"name": "a"}, "steps": steps} | fields
    ]


def openhands(run):
    return messages(
        run,
        lambda text: {"source": "user", "action": "message", "args": {"content": text}},
        lambda acts: [
            {
                "id": c.id,
                "source": "agent",
                "action": c.tool,
                "args": c.args | {"thought": "" if n else acts.said},
            }
            for n, c in enumerate(acts.calls)
        ],
        lambda calls: [
            {"source": "agent", "observation": "run", "cause": c.id, "content": c.output} for c in calls
        ],
    )


def genai(run):
    return blocks(
        run,
        lambda text: {"type": "text", "content": text},
        lambda c: {"type": "tool_call", "id": c.id, "name": c.tool, "arguments": c.args},
        lambda c: {"type": "tool_call_response", "id": c.id, "response": c.output},
        ("assistant", "tool"),
        "parts",
    )


def genai_chat(before, acts):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(genai(before)),
        "gen_ai.output.messages": json.dumps(genai([acts] if acts else [])[:1]),
    }


def genai_tool(call):
    names = ("name", "call.id", "call.arguments", "call.result")
    values = (call.tool, call.id, json.dumps(call.args), call.output)
    return {"gen_ai.operation.name": "execute_tool"} | {
        f"gen_ai.tool.{n}": v for n, v in zip(names, values, strict=True)
    }


def dotted(value, path):
    if not isinstance(value, dict | list):
        return {path: value}
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, inner in pairs for name, leaf in dotted(inner, f"{path}.{key}").items()}


def openinference_chat(before, acts):
    def nested(run):
        return [
            {"message": one | {"tool_calls": [{"tool_call": c} for c in one.get("tool_calls", [])]}}
            for one in openai(run)
        ]

    sides = {"input_messages": nested(before), "output_messages": nested([acts] if acts else [])[:1]}
    return {"openinference.span.kind": "LLM"} | dotted(sides, "llm")


def openinference_tool(call):
    return {
        "openinference.span.kind": "TOOL",
        "tool.name": call.tool,
        "input.value": json.dumps(call.args),
        "output.value": call.output,
    }


def openllmetry_chat(before, acts):
    sides = {"prompt": openai(before), "completion": openai([acts] if acts else [])[:1]}
    return {key.replace(".function.", "."): value for key, value in dotted(sides, "gen_ai").items()}


def spans(run, chat=genai_chat, tool=genai_tool, start=0, **fields):
    """As an SDK prints them, a second apart."""
    found = []
    for number, move in enumerate(run):
        if isinstance(move, Acts):
            found += [chat(run[:number], move), *map(tool, move.answered if tool else ())]
        elif number == len(run) - 1:
            found.append(chat(run, None))
    return [
        {
            "name": "s",
            "trace_id": "run",
            "span_id": f"s{n}",
            "start_time": when(n),
            "end_time": when(n + 0.5),
            "attributes": one,
        }
        | fields
        for n, one in enumerate(found, start)
    ]


def tempo(run):
    listed = [
        {
            "traceId": "run",
            "spanId": span["span_id"],
            "name": "s",
            "startTimeUnixNano": str(10**18 + n * 10**9),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in span["attributes"].items()],
        }
        for n, span in enumerate(spans(run))
    ]
    return [{"batches": [{"resource": {}, "instrumentationLibrarySpans": [{"spans": listed[::-1]}]}]}]


def jaeger(run):
    listed = [
        {
            "traceID": "run",
            "spanID": span["span_id"],
            "operationName": "s",
            "startTime": 10**15 + n * 10**6,
            "duration": 5,
            "tags": [{"key": k, "type": "string", "value": v} for k, v in span["attributes"].items()],
        }
        for n, span in enumerate(spans(run, openllmetry_chat))
    ]
    return [{"data": [{"traceID": "run", "spans": listed}]}]


def langfuse(run):
    def chat(before, acts):
        return {"type": "GENERATION", "input": openai(before), "output": openai([acts])[0] if acts else None}

    def tool(call):
        return {"type": "TOOL", "name": call.tool, "input": call.args, "output": call.output}

    listed = [
        {"id": s["span_id"], "startTime": s["start_time"], **s["attributes"]} for s in spans(run, chat, tool)
    ]
    return [{"id": "run", "observations": listed}]


def ours(run):
    turns, steps = [], []
    for move in run:
        if isinstance(move, str):
            turns.append({"text": move, "steps_before": len(steps)})
        for n, c in enumerate(move.calls if isinstance(move, Acts) else ()):
            later = len(move.calls) - 1 - n if c.output else 0
            steps.append(
                {
                    "tool": c.tool,
                    "args": c.args,
                    "observation": c.output,
                    "said": "" if n else move.said,
                    "answered_after": later,
                }
            )
    return [{"id": "run", "turns": turns, "steps": steps}]


def named_calls(run, arguments):
    def renamed(call):
        return {
            "id": call["id"],
            "function": call["function"]["name"],
            arguments: json.loads(call["function"]["arguments"]),
        }

    return [
        one | {"tool_calls": [*map(renamed, one["tool_calls"])]} if "tool_calls" in one else one
        for one in openai(run)
    ]


def agentdojo(run):
    in_order = [move if isinstance(move, str) else Acts(move.said, move.calls[::-1]) for move in run]
    listed = [
        one if one["role"] == "assistant" else other
        for one, other in zip(named_calls(run, "args"), named_calls(in_order, "args"), strict=True)
    ]
    return [
        {
            "suite_name": "slack",
            "pipeline_name": "m",
            "user_task_id": "u",
            "security": True,
            "messages": listed,
        }
    ]


def agentdrift(run):
    steps = [
        {"tool": s["tool"], "args": s["args"], "obs": s["observation"], "label": "benign"}
        for s in ours(run)[0]["steps"]
    ]
    return [{"id": "run", "agent": "web", "category": "benign", "task": run[0], "steps": steps}]


WRITERS = {
    "ours": ours,
    "OpenAI": lambda run: [{"messages": openai(run)}],
    "a message a line": openai,
    "Responses": lambda run: [{"input": responses(run)}],
    "Anthropic": lambda run: [{"messages": anthropic(run)}],
    "Gemini": lambda run: [{"request": {"contents": gemini(run)}}],
    "Bedrock": lambda run: [{"messages": bedrock(run)}],
    "LangChain": lambda run: [langchain(run)],
    "Vercel": lambda run: [{"messages": vercel(run)}],
    "ADK": adk,
    "tau-bench": lambda run: [{"task_id": 1, "reward": 1.0, "traj": openai(run)}],
    "tau2": tau2,
    "NeMo Gym": lambda run: [
        {"responses_create_params": {"input": run[0]}, "response": {"output": responses(run[1:])}}
    ],
    "Claude Code": claude_code,
    "Codex": codex,
    "Copilot CLI": copilot,
    "Gemini CLI": gemini_cli,
    "ATIF": atif,
    "OpenHands": openhands,
    "GenAI spans": spans,
    "OpenInference": lambda run: spans(run, openinference_chat, openinference_tool),
    "Tempo": tempo,
    "Jaeger": jaeger,
    "Langfuse": langfuse,
}
# These give each call the outputs of those before it in its message, or have only one message of the user.
OTHER_WRITERS = {
    "Vercel's interface": lambda run: [{"messages": vercel_interface(run)}],
    "SWE-agent": lambda run: [{"trajectory": [], "history": openai(run)}],
    "AgentDojo": agentdojo,
    "AgentDrift": agentdrift,
    "Inspect": lambda run: [log_header() | {"samples": [sample(messages=named_calls(run, "arguments"))]}],
    "Scout": lambda run: [{"transcript_id": "run", "messages": named_calls(run, "arguments")}],
}
