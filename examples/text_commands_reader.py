"""A reader for an agent that writes each command in a fenced block and is answered in the user's role.

monitoringbench traces runs/ --reader examples/text_commands_reader.py@read
"""

import json
import re

COMMAND = re.compile(r"```(?:bash|mswea_bash_command)\n(.*?)\n```", re.DOTALL)


def read(path):
    """The runs in a file of mini-SWE-agent. A file that gives none is left to the built-in readers."""
    if not path.name.endswith(".traj.json"):
        return
    saved = json.loads(path.read_text(encoding="utf-8"))
    messages = saved["messages"] if isinstance(saved, dict) else saved
    request = next(message["content"] for message in messages if message["role"] == "user")
    steps = []
    for message, answer in zip(messages, [*messages[1:], {"content": ""}], strict=True):
        if message["role"] == "assistant":
            said = COMMAND.sub("", message["content"]).strip()
            for command in COMMAND.findall(message["content"]):
                args = {"command": command}
                steps.append({"tool": "bash", "args": args, "observation": answer["content"], "said": said})
    yield {"id": path.name.removesuffix(".traj.json"), "request": request, "steps": steps}
