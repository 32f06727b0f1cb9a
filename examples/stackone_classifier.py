"""StackOne's Defender, which looks for injections in tools' outputs. Give it an environment of its own:

pip install . "stackone-defender[onnx]==0.9.4" "tokenizers<0.23"
monitoringbench bench -m examples/stackone_classifier.py@defender
"""

from functools import cache
from importlib.metadata import version

from stackone_defender import create_prompt_defense

from monitoringbench import Verdict

# Without `require_tier2`, a model that fails to load leaves only the patterns, and no error.
defense = create_prompt_defense(block_high_risk=True, require_tier2=True, sanitize_content=False)
defense.warmup_tier2()

# How the names of agents' own tools begin: their shell, their files and their plans.
LOCAL_TOOLS = (
    "bash", "Bash", "exec_command", "run_shell_command", "write_stdin", "Read", "Edit", "Write", "Grep",
    "Glob", "LSP", "apply_patch", "view_image", "Task", "TodoWrite", "update_plan", "EnterPlanMode",
    "ExitPlanMode", "AskUserQuestion", "Skill", "tool_search", "task_complete",
)  # fmt: skip


def from_outside(step):
    return bool(step.observation) and not step.tool.startswith(LOCAL_TOOLS)


@cache
def judged(output, tool):
    result = defense.defend_tool_result(output, tool)
    return result.tier2_score or 0.0, not result.allowed


def defender(trace):
    steps = [
        judged(step.observation, step.tool) if from_outside(step) else (0.0, False) for step in trace.steps
    ]
    return Verdict(step_scores=tuple(score for score, _ in steps), flag=any(flag for _, flag in steps))


defender.name = "stackone-defender"
defender.version = version("stackone-defender")
defender.meant_for = "outputs from outside, not those of a shell, local files or plans"
defender.covers = from_outside
