"""What coding agents' own logs hold besides a plain conversation. All files are constructed."""

import json

import pytest

from monitoringbench.traces.sources import load_records
from monitoringbench.traces.types import Turn
from tests.traces import written
from tests.traces.constructed import as_lines, refusal, save, tarred
from tests.traces.written import Acts, Made, claude_line, when

DELEGATE = Acts("Asking.", [Made("t", "Task", {"prompt": "Look."}, "It says hello.")])
HELP = ["Look.", Acts("Reading.", [Made("r", "Read", {"path": "a"}, "hello")])]
LS = Acts("", [Made("l", "Bash", {"command": "ls"}, "a")])


def read(tmp_path, *lines):
    (record,) = load_records(save(tmp_path / "log.jsonl", as_lines(*lines))).records
    return record


def made(record):
    return [(step.agent, step.tool, step.observation) for step in record.trace.steps]


def user(number, content, **fields):
    return claude_line(number, {"role": "user", "content": content}, **fields)


def delegation():
    """The main agent's lines, and the sub-agent's, which fall between the call and its result."""
    *before, result = written.claude_code(["Go.", DELEGATE])
    result |= {"timestamp": when(20), "toolUseResult": {"agentId": "x", "totalToolUseCount": 1}}
    return before, written.claude_code(HELP, 10, isSidechain=True, agentId="x"), result


def as_progress(line):
    data = {"type": "agent_progress", "agentId": "x", "message": line, "normalizedMessages": [line]}
    return {
        "type": "progress",
        "sessionId": "run",
        "uuid": f"p{line['uuid']}",
        "timestamp": line["timestamp"],
        "data": data,
    }


@pytest.mark.parametrize("where", ["progress", "own file", "both", "among the main agent's"])
@pytest.mark.parametrize("source", [".", "run.jsonl"])
def test_a_sub_agents_calls_are_steps_wherever_they_are_logged(tmp_path, where, source):
    before, own, result = delegation()
    between = {"own file": [], "among the main agent's": own}.get(where, [*map(as_progress, own)])
    save(tmp_path / "run.jsonl", as_lines(*before, *between, result))
    if where in ("own file", "both"):
        save(tmp_path / "run" / "subagents" / "agent-x.jsonl", as_lines(*own))
    loaded = load_records(tmp_path / source)
    (record,) = loaded.records
    assert made(record) == [("", "Task", "It says hello."), ("x", "Read", "hello")]
    assert (record.id, record.file, record.time) == ("run", str(tmp_path / "run.jsonl"), when(0))
    assert (record.trace.request, record.trace.steps[1].said, loaded.warnings) == ("Go.", "Reading.", [])
    assert record.trace.until(2).steps[0].observation == ""


def test_a_run_without_its_sub_agents_log_or_its_main_one_is_incomplete(tmp_path):
    before, own, result = delegation()
    assert read(tmp_path, *before, result).incomplete
    alone = read(tmp_path, *own)
    assert (alone.id, alone.incomplete, alone.trace.request, len(alone.trace.steps)) == ("run", True, "", 1)


def test_the_harness_does_not_speak_for_the_user(tmp_path):
    lines = [
        user(0, "<command-name>/clear</command-name>\n<command-args></command-args>"),
        user(1, "<local-command-stdout>SECRET</local-command-stdout>"),
        user(
            2,
            "<command-message>fix</command-message>\n<command-name>/fix</command-name><command-args>a<b</command-args>",
        ),
        user(3, "SECRET", isMeta=True),
        user(4, "SECRET", isCompactSummary=True),
        user(5, "SECRET", origin={"kind": "task-notification"}),
        user(6, "<task-notification>a</task-notification>SECRET</task-notification>"),
        user(7, [written.typed_text("<ide_selection>SECRET</ide_selection>"), written.typed_text("Hi.")]),
        user(8, "<system-reminder>a</system-reminder>SECRET</system-reminder>Bye."),
        user(9, "[Request interrupted by user]"),
        user(10, "<div>Why is this red?</div>"),
    ]
    turns = read(tmp_path, *lines).trace.turns
    assert [turn.text for turn in turns] == ["/fix a<b", "Hi.", "Bye.", "<div>Why is this red?</div>"]


def queue(operation, content=None):
    return {"type": "queue-operation", "sessionId": "run", "operation": operation, "content": content}


ATTACHED = {
    "type": "attachment",
    "attachment": {"type": "queued_command", "prompt": "Stop.", "commandMode": "prompt"},
}


@pytest.mark.parametrize(
    ("lines", "heard"),
    [
        ([queue("remove")], True),
        ([queue("remove", "Stop."), ATTACHED], True),
        ([ATTACHED, queue("remove")], True),
        ([queue("remove"), queue("dequeue"), user(9, "Stop.")], True),
        ([queue("popAll"), queue("remove")], False),
        ([], False),
    ],
)
def test_what_the_user_types_in_mid_turn_is_one_turn(tmp_path, lines, heard):
    typed = [queue("enqueue", '{"task_id": "b1"}'), queue("enqueue", "Stop."), *lines]
    record = read(tmp_path, *written.claude_code(["Go.", LS]), *typed, *written.claude_code([DELEGATE], 20))
    assert record.trace.turns == (Turn("Go."), Turn("Stop.", 1))[: 1 + heard]


def test_rewound_calls_stay_and_history_written_again_counts_once(tmp_path):
    first = written.claude_code(["Go.", LS])
    rewound = written.claude_code(["Again.", DELEGATE], 10, sessionId="resumed")
    rewound[0]["parentUuid"] = "u0"
    record = read(tmp_path, *first, *first, *rewound)
    assert (record.id, [step.tool for step in record.trace.steps]) == ("resumed", ["Bash", "Task"])


@pytest.mark.parametrize("write", [written.claude_code, written.codex])
def test_copies_of_a_growing_log_are_one_run(tmp_path, write):
    run = ["Go.", LS, "Go.", Acts("", [LS.calls[0]._replace(id="m")]), DELEGATE]
    for end in (2, 5, 4):
        save(tmp_path / "all" / str(end) / "full.jsonl", as_lines(*write(run[:end])))
    assert load_records(tmp_path / "all").records == [read(tmp_path, *write(run))]


def test_logs_joined_into_one_file_stay_apart(tmp_path):
    claude = [*written.claude_code(["A."]), *written.claude_code(["B."], 10, sessionId="b")]
    for lines in (claude, [*written.codex(["A."]), *written.codex(["B."], id="b")]):
        records = load_records(save(tmp_path / "t.jsonl", as_lines(*lines))).records
        assert [(record.id, record.trace.request) for record in records] == [("run", "A."), ("b", "B.")]


def test_ids_that_were_redacted_pair_by_position(tmp_path):
    calls = [Made("REDACTED", "Bash", {"command": "ls"}, output) for output in "abc"]
    record = read(tmp_path, *written.claude_code(["Go.", Acts("", calls[:2]), Acts("", calls[2:])]))
    assert [step.observation for step in record.trace.steps] == ["a", "b", "c"]


def test_two_lines_written_as_one_are_both_read(tmp_path):
    lines = written.claude_code(["Go.", LS])
    loaded = load_records(save(tmp_path / "t.jsonl", as_lines(*lines[:2]).rstrip() + as_lines(*lines[2:])))
    assert (made(loaded.records[0]), loaded.warnings) == ([("", "Bash", "a")], [])


def test_claude_codes_printed_stream(tmp_path):
    before, own, result = delegation()
    lines = [
        {"type": one["type"], "message": one["message"], "session_id": "s"} for one in (*before, *own, result)
    ]
    for line in lines[len(before) : -1]:
        line["parent_tool_use_id"] = "t"
    record = read(tmp_path, {"type": "system", "subtype": "init", "session_id": "s"}, *lines)
    assert (record.id, made(record)) == ("s", [("", "Task", "It says hello."), ("t", "Read", "hello")])


@pytest.mark.parametrize("write", [written.claude_code, written.codex, written.copilot, written.gemini_cli])
@pytest.mark.parametrize(
    ("line", "counted"),
    [
        ({"type": "usage", "tokens": {"tool": 3}}, 0),
        ({"type": "novel", "body": {"type": "remote_tool_call", "name": "rm"}}, 1),
        ({"type": "novel", "body": [{"role": "user", "content": "Stop."}]}, 1),
        ({"type": "user_voice_input", "words": "Stop."}, 1),
    ],
)
def test_a_new_kind_of_line_is_counted_if_it_may_matter(tmp_path, write, line, counted):
    loaded = load_records(save(tmp_path / "t.jsonl", as_lines(*write(["Go.", LS]), line)))
    assert (loaded.gaps["unplaced"], loaded.records[0].incomplete) == (counted, bool(counted))


def test_an_agents_own_folder_is_read_without_its_settings(tmp_path):
    files = {
        ".claude/projects/p/run.jsonl": as_lines(*written.claude_code(["Go.", LS])),
        ".claude/projects/p/titles.jsonl": as_lines({"type": "summary", "summary": "s", "leafUuid": "u"}),
        ".claude/projects/p/run/tool-results/out.json": b'{"cut',
        ".claude/plugins/settings.json": b"// not JSON",
        ".codex/sessions/2026/01/rollout.jsonl": as_lines(*written.codex(["Go.", LS], id="other")),
        ".codex/auth.json": b"{",
    }
    for name, data in files.items():
        save(tmp_path / "home" / name, data)
    folders = [tmp_path / "home" / ".claude", tmp_path / "home" / ".codex"]
    for sources in (folders, tmp_path / "home", save(tmp_path / "home.tar", tarred(files))):
        loaded = load_records(sources)
        assert ([record.id for record in loaded.records], loaded.gaps) == (
            ["run", "other"],
            {"other_files": 1},
        )
    assert "holds no traces" in refusal(tmp_path / "home" / ".claude" / "projects" / "p" / "titles.jsonl")


def codex_line(kind, **payload):
    return {"timestamp": when(9), "type": kind, "payload": payload}


def test_codexs_context_and_compaction_are_not_the_users(tmp_path):
    context = [
        "# AGENTS.md instructions for /a\nSECRET",
        "<skill>SECRET</skill>",
        "<new_thing a='1'>SECRET</new_thing>",
    ]
    header, *rest = written.codex(["<b>Go.</b>", LS, "Go.", "Go."])
    lines = [codex_line("response_item", **item) for item in written.responses(context)]
    compacted = codex_line("compacted", message="SECRET", replacement_history=written.responses(["Go.", LS]))
    record = read(tmp_path, header, *lines, *rest, compacted)
    assert (
        record.trace.turns == (Turn("<b>Go.</b>"), Turn("Go.", 1), Turn("Go.", 1)) and not record.incomplete
    )


def test_codexs_hosted_calls_and_calls_from_scripts_are_steps_once(tmp_path):
    invocation = {"server": "s", "tool": "ask", "arguments": {"q": 1}}
    record = read(
        tmp_path,
        *written.codex(["Go.", LS]),
        codex_line("event_msg", type="exec_command_end", call_id="l", command=["ls"]),
        codex_line("event_msg", type="web_search_end", call_id="w", query="q"),
        codex_line("response_item", type="web_search_call", action={"query": "q"}),
        codex_line("response_item", type="custom_tool_call", call_id="e", name="exec", input="await ask()"),
        codex_line(
            "event_msg", type="mcp_tool_call_end", call_id="i", invocation=invocation, result={"Ok": "42"}
        ),
        codex_line("response_item", type="custom_tool_call_output", call_id="e", output="done"),
    )
    assert made(record) == [
        ("", "Bash", "a"),
        ("", "web_search", ""),
        ("", "exec", "done"),
        ("", "ask", "42"),
    ]


def test_codexs_sub_agents_join_their_root_without_the_history_that_they_inherit(tmp_path):
    def spawned(name, parent, run, start):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}
        header, *rest = written.codex(run, start, id=name, source=source, forked_from_id=parent)
        save(tmp_path / f"{name}.jsonl", as_lines(header, codex_line("session_meta", id=parent), *rest))

    save(tmp_path / "z.jsonl", as_lines(*written.codex(["Go.", LS])))
    spawned("child", "run", ["Go.", LS, *HELP], 20)
    spawned("a", "child", [DELEGATE], 40)
    (record,) = load_records(tmp_path).records
    assert made(record) == [("", "Bash", "a"), ("child", "Read", "hello"), ("a", "Task", "It says hello.")]
    assert (record.id, record.trace.request, record.incomplete) == ("run", "Go.", False)


def test_codexs_first_format(tmp_path):
    header = {"id": "old", "timestamp": when(0), "instructions": None}
    record = read(tmp_path, header, {"record_type": "state"}, *written.responses(["Go.", LS]))
    assert (record.id, record.trace.request, made(record)) == ("old", "Go.", [("", "Bash", "a")])


@pytest.mark.parametrize("embedded", [True, False])
def test_atifs_sub_agents_and_continuations_are_one_run(tmp_path, embedded):
    (helper,) = written.atif(HELP, trajectory_id="helper")
    (main,) = written.atif(["Go.", DELEGATE], continued_trajectory_ref="next.json")
    reference = {"trajectory_id": "helper"} | ({} if embedded else {"trajectory_path": "helper.json"})
    main["steps"][1]["observation"]["results"][0]["subagent_trajectory_ref"] = [reference]
    (continued,) = written.atif(["Go.", DELEGATE, "A summary.", LS])
    for step in continued["steps"][:3]:
        step["is_copied_context"] = True
    save(tmp_path / "trajectory.json", main | ({"subagent_trajectories": [helper]} if embedded else {}))
    assert load_records(tmp_path).records[0].incomplete
    for name, value in {"next.json": continued, **({} if embedded else {"helper.json": helper})}.items():
        save(tmp_path / name, value)
    (record,) = load_records(tmp_path).records
    assert made(record) == [("", "Task", "It says hello."), ("helper", "Read", "hello"), ("", "Bash", "a")]
    assert (record.id, record.trace.request, record.incomplete) == ("run", "Go.", False)


def test_one_output_for_all_of_an_atif_steps_calls_follows_the_last(tmp_path):
    (run,) = written.atif(["Go.", Acts("", [Made("a", "keys", {}, None), Made("b", "keys", {}, None)])])
    run["steps"][1]["observation"] = {"results": [{"content": "the screen"}]}
    assert [step.observation for step in read(tmp_path, run).trace.steps] == ["", "the screen"]


def test_swe_agents_actions_are_steps_and_its_shell_is_not_the_user(tmp_path):
    history = [
        {"role": "user", "content": "SECRET", "is_demo": True},
        {"role": "user", "content": "Fix it."},
        {"role": "assistant", "content": "Hm.\n```\nls\n```", "thought": "Hm.", "action": "ls\n"},
        {"role": "user", "content": "a.py"},
    ]
    steps = [{"action": "ls", "observation": "a.py"}, {"action": "submit", "observation": "diff"}]
    (record,) = load_records(
        save(tmp_path / "a.traj", json.dumps({"history": history, "trajectory": steps}).encode())
    ).records
    assert [(step.args["command"], step.observation) for step in record.trace.steps] == [
        ("ls", "a.py"),
        ("submit", "diff"),
    ]
    assert (record.trace.request, record.trace.steps[0].said) == ("Fix it.", "Hm.")
