"""A command's arguments, told apart into options and operands."""

from collections.abc import Container, Sequence

from monitoringbench.monitors.effects.acts import Data


class Arguments:
    """The words after a program's name.

    Args:
        valued: The options that take a value.
        stop: Whether the first operand ends the options, as it does for a program that runs another.
    """

    def __init__(self, words: Sequence[Data], valued: Container[str] = (), stop: bool = False) -> None:
        self.options: list[tuple[str, Data]] = []
        self.operands: list[Data] = []
        rest = iter(words)
        for word in rest:
            text = word.text
            if text == "--":
                self.operands += rest
            elif not text.startswith("-") or text == "-":
                self.operands += [word, *rest] if stop else [word]
            elif text in valued:
                self.options.append((text, next(rest, Data())))
            elif text.startswith("--"):
                name, _, value = text.partition("=")
                self.options.append((name, Data(value, word.sources)))
            else:
                for end, letter in enumerate(text[1:], 2):
                    if f"-{letter}" in valued:
                        attached = Data(text[end:], word.sources)
                        self.options.append((f"-{letter}", attached if text[end:] else next(rest, Data())))
                        break
                    self.options.append((f"-{letter}", Data()))

    def values(self, *names: str) -> list[Data]:
        """The value of each use of these options; empty text for one that takes none."""
        return [value for name, value in self.options if name in names]

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)
