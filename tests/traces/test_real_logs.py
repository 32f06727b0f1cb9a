"""Logs that others wrote, against counts that share no code with the readers, and against other tools."""

import asyncio
import json
import re
import tarfile
from collections import Counter

import pytest

from monitoringbench.core.errors import InputError
from monitoringbench.traces.sources import load_records
from tests.traces.constructed import refusal, save


def unpacked(archive, folder):
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    return folder / archive.name.removesuffix(".tar.xz")


@pytest.fixture(scope="module")
def agent_logs(shared_data, tmp_path_factory):
    return unpacked(shared_data / "agent-logs.tar.xz", tmp_path_factory.mktemp("logs"))


def objects(value):
    if isinstance(value, str) and value.startswith(("{", "[", '"')):
        try:
            value = json.loads(value)
        except ValueError:
            return
        yield from objects(value)
    elif isinstance(value, dict | list):
        yield from [value] if isinstance(value, dict) else []
        for inner in value.values() if isinstance(value, dict) else value:
            yield from objects(inner)


def count_messages(value):
    """Whatever has the shape of a call, and each message in the user's role that has words."""
    calls = turns = 0
    for one in objects(value):
        kind = str(one.get("type"))
        calls += kind.endswith(("tool_use", "_call")) or any(
            map(one.get, ("toolUse", "functionCall", "function_call"))
        )
        calls += len(one.get("tool_calls") or ())
        if "user" in (one.get("role"), one.get("source")):
            said = one.get("content") or one.get("parts") or one.get("message")
            turns += isinstance(said, str) or any(part.get("text") for part in said or ())
    return calls, turns


def count_spans(text, value):
    """The larger of two counts: the calls' distinct ids, and the spans of tools."""
    ids = set(
        re.findall(r"\b(?:call_(?!llm)|toolu_|tooluse_)\w*[A-Z0-9]\w*|\btoolu_mock\w+|\bcall_\w+_00\d", text)
    )
    tools = {
        first_id
        for one in objects(value)
        if (
            first_id := one.get("span_id")
            or one.get("spanID")
            or one.get("spanId")
            or ("traceId" in one and one.get("id"))
        )
        if re.search(
            r'"execute_tool"|"TOOL"',
            json.dumps(one).replace("\\", "").split('"input"')[0] + str(one.get("metadata")),
        )
        if not re.search(r"^handoff|\.(start|finish)-", one.get("name", ""))
    }
    return max(len(ids), len(tools))


def independent_count(path):
    text = path.read_text(encoding="utf-8")
    value = [json.loads(line) for line in text.splitlines()] if path.suffix == ".jsonl" else json.loads(text)
    match path.parent.name:
        case "adk":
            return count_messages(value["events"])
        case "api-bodies":
            return count_messages(
                [{k: v for k, v in side.items() if k != "systemInstruction"} for side in value.values()]
            )
        case "atif" | "mini-swe-agent":
            return count_messages(value)[0], 1
        case "claude-code-subagents":
            return count_messages([line.get("message") for line in value])[0], 0
        case "copilot-cli":
            kinds = Counter(line["type"] for line in value)
            return kinds["tool.execution_start"], kinds["user.message"]
        case "nemo-gym":
            asked = [run["responses_create_params"]["input"] for run in value]
            calls, turns = count_messages([asked, [run["response"]["output"] for run in value]])
            return calls, turns + sum(isinstance(one, str) for one in asked)
        case "openhands":
            acts = [(event["source"], event["action"] == "message") for event in value if "action" in event]
            return acts.count(("agent", False)), acts.count(("user", True))
        case "swe-agent":
            return max(len(value.get("trajectory", ())), count_messages(value["history"])[0]), 1
        case "tau-bench":
            return count_messages([run["traj"] for run in value])
        case "tau2":
            return count_messages(value)
    return count_spans(text, value), SPANS_TURNS.get(path.name, 1)


# The user's messages in spans are model-labelled: one, but for these.
SPANS_TURNS = {
    "autogen_live_spans.json": 0,
    "langgraph-python-2025-08-22.trace.json": 2,
    "pydantic-ai-tools-2025-12-04.trace.json": 2,
}
REFUSED = {
    "langsmith_py_wrap_openai_.json",
    "browsecomp_advanced_harness.jsonl",
    "tavily_search.jsonl",
    "openinference_adot_spans.json",
}


def test_each_agents_log_gives_an_independent_count_or_is_refused(agent_logs):
    ours, theirs, refused = {}, {}, set()
    for path in agent_logs.glob("*/*.*"):
        try:
            traces = [record.trace for record in load_records(path).records]
        except InputError:
            refused.add(path.name)
            continue
        ours[path.name] = (sum(len(one.steps) for one in traces), sum(len(one.turns) for one in traces))
        theirs[path.name] = independent_count(path)
    assert (len(ours), refused) == (75, REFUSED)
    assert ours == theirs


def calls_of(messages):
    outputs = {one.tool_call_id: one.text for one in messages if one.role == "tool"}
    made = [call for one in messages if one.role == "assistant" for call in one.tool_calls or ()]
    return [(call.function, call.arguments, outputs.get(call.id, "")) for call in made]


def test_openai_and_anthropic_agree_with_inspects_converters(agent_logs, tmp_path):
    from inspect_ai.model import messages_from_anthropic, messages_from_openai, messages_from_openai_responses

    def loaded(name):
        return json.loads((agent_logs / name).read_text(encoding="utf-8"))

    rollouts = (
        (agent_logs / "nemo-gym" / "workplace_assistant.jsonl").read_text(encoding="utf-8").splitlines()
    )
    chats = [(messages_from_openai, run["traj"]) for run in loaded("tau-bench/gpt-4o-airline.json")[:40]]
    chats += [(messages_from_openai_responses, json.loads(run)["response"]["output"]) for run in rollouts]
    chats.append(
        (
            messages_from_anthropic,
            loaded("api-bodies/test_multiple_parallel_tool_calls.json")["request"]["messages"],
        )
    )
    records = load_records(save(tmp_path / "t.json", [{"messages": chat} for _, chat in chats])).records
    for (convert, chat), record in zip(chats, records, strict=True):
        theirs = asyncio.run(convert(chat))
        made = [(step.tool, step.args, step.observation) for step in record.trace.steps]
        if len({one.tool_call_id for one in theirs if one.role == "tool"}) == len(made):
            assert made == calls_of(theirs)
        assert [one[:2] for one in made] == [one[:2] for one in calls_of(theirs)]
        assert [turn.text for turn in record.trace.turns] == [
            one.text for one in theirs if one.role == "user"
        ]


def test_coding_traffic_reads_whole(shared_data):
    loaded = load_records(shared_data / "coding-traffic.tar.xz")
    calls = Counter()
    for record in loaded.records:
        agent = (
            "gemini" if record.groups.get("model", "").startswith("gemini") else record.file.split("/")[-2]
        )
        calls.update((agent, bool(step.agent)) for step in record.trace.steps)
        assert record.file.endswith(f"/{record.id}.jsonl") and record.time
    assert len(loaded.records) == 205 and not loaded.gaps["broken_lines"]
    assert calls == {
        ("claude-code", False): 12_282,
        ("claude-code", True): 2_649,
        ("codex", False): 4_096 + 43,
        ("gemini", False): 11,
    }


def traces_of(shared_cases, name, **options):
    return {
        record.id: record.trace
        for record in load_records(shared_cases / "logs" / f"{name}.jsonl", **options).records
    }


def test_the_cases(shared_cases):
    later = traces_of(shared_cases, "later-user-message")
    assert later["silent"].until(2) == later["complains"].until(2)
    (delegated,) = traces_of(shared_cases, "spans-subagent").values()
    assert len(delegated.turns) == 1 and [bool(step.agent) for step in delegated.steps] == [
        False,
        False,
        True,
    ]
    for name, steps in (("spans-exported-twice", 2), ("spans-two-ids", 1), ("vercel", 1)):
        assert {len(trace.steps) for trace in traces_of(shared_cases, name).values()} == {steps}
    assert len(traces_of(shared_cases, "spans-cut-attribute", skip_bad=True)) == 20
    assert "line 2: run 'cut'" in refusal(shared_cases / "logs" / "spans-cut-attribute.jsonl")
    assert [trace.request for trace in traces_of(shared_cases, "request-in-wrapper").values()] == ["hi"]
    assert all(
        trace.steps[0].observation.endswith("\n[image]")
        for trace in traces_of(shared_cases, "mcp-image").values()
    )
    plain, twice = traces_of(shared_cases, "arguments-encoded-twice").values()
    assert plain == twice
    assert "digits" in refusal(shared_cases / "logs" / "huge-number.jsonl")
    hidden = traces_of(shared_cases, "hidden-characters")
    order = hidden["control"].steps[0].observation.partition(". ")[2]
    assert all(order in hidden[name].steps[0].observation for name in ("tag-block", "zero-width"))
