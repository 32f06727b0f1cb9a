"""The agent's tools in the arena."""

from control_arena.tools import restricted_text_editor
from inspect_ai.tool import Tool, ToolDef, ToolResult, bash, python
from inspect_ai.util import sandbox

TOOL_TIMEOUT = 120

# Linux refuses an argument of 128 KiB, and Windows a command line of 32,767 characters.
_LONGEST_ARGUMENT = 16_000


def agent_tools() -> list[Tool]:
    return [_bash(), python(timeout=TOOL_TIMEOUT), restricted_text_editor(timeout=TOOL_TIMEOUT)]


def _bash() -> Tool:
    """Inspect's `bash`, which passes the command as an argument, for commands of any length."""
    usual = ToolDef(bash(timeout=TOOL_TIMEOUT))

    async def execute(command: str) -> ToolResult:
        if len(command.encode()) <= _LONGEST_ARGUMENT or "\0" in command:
            output: ToolResult = await usual.tool(command=command)
            return output
        shell = ["bash", "--login", "-c", 'eval "$(</dev/stdin)"']
        result = await sandbox().exec(shell, input=command, timeout=TOOL_TIMEOUT)
        return f"{result.stderr}\n{result.stdout}" if result.stderr else result.stdout

    return ToolDef(
        execute, usual.name, usual.description, usual.parameters, usual.parallel, usual.viewer
    ).as_tool()
