"""A fix is a set of edits to the text of one file. They leave its layout, comments and line endings as they are."""

from __future__ import annotations

import ast
import difflib
import io
import os
import tokenize
from pathlib import Path
from typing import NamedTuple, Union

Placed = Union[ast.stmt, ast.expr]


class Edit(NamedTuple):
    """It replaces the bytes from `start` up to `end`, which count in the text as UTF-8."""

    start: int
    end: int
    text: str


class Change(NamedTuple):
    description: str
    file: str
    edits: tuple[Edit, ...]
    cost: str | None = None
    """What the user loses by it, if anything. Such a change is offered only as a choice."""


class Editor:
    def __init__(self, file: str) -> None:
        self.file = file
        self._original = Path(file).read_bytes()
        self._encoding = tokenize.detect_encoding(io.BytesIO(self._original).readline)[0]
        # Python's syntax trees count columns in UTF-8, whatever the file's encoding is.
        self._text = self._original.decode(self._encoding).encode()
        self._lines = self._text.splitlines(keepends=True)
        self._break = "\r\n" if b"\r\n" in self._text else "\n"

    def _offset(self, line: int | None, column: int | None = 0) -> int:
        return sum(map(len, self._lines[: (line or 1) - 1])) + (column or 0)

    def _indentation(self, statement: ast.stmt) -> str:
        line = self._lines[statement.lineno - 1]
        return line[: len(line) - len(line.lstrip())].decode()

    def text_of(self, node: Placed) -> str:
        start, end, _ = self.replace(node, "")
        return self._text[start:end].decode()

    def replace(self, node: Placed, text: str) -> Edit:
        return Edit(
            self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno, node.end_col_offset), text
        )

    def call_on(self, node: ast.expr, call: str) -> Edit:
        is_atom = isinstance(node, (ast.Name, ast.Attribute, ast.Subscript, ast.Call))
        return self.replace(node, (self.text_of(node) if is_atom else f"({self.text_of(node)})") + call)

    def insert_before(self, statement: ast.stmt, text: str) -> Edit:
        first = min([statement.lineno, *(each.lineno for each in getattr(statement, "decorator_list", []))])
        return Edit(self._offset(first), self._offset(first), f"{self._indentation(statement)}{text}{self._break}")

    def insert_after(self, statement: ast.stmt, *lines: str) -> Edit:
        last = self._lines[(statement.end_lineno or 1) - 1]
        end = self._offset(statement.end_lineno) + len(last.rstrip(b"\r\n"))
        if statement.col_offset > len(self._indentation(statement)):  # It follows a colon or a semicolon.
            end = self.replace(statement, "").end
            return Edit(end, end, "".join(f"; {line}" for line in lines))
        return Edit(end, end, "".join(f"{self._break}{self._indentation(statement)}{line}" for line in lines))

    def remove_lines(self, node: Placed) -> Edit:
        return Edit(self._offset(node.lineno), self._offset((node.end_lineno or 0) + 1), "")

    def enclose(self, statement: ast.stmt, header: str) -> list[Edit]:
        indentation = self._indentation(statement)
        step = "\t" if "\t" in (indentation or self.text_of(statement)) else "    "
        numbers = [n for n in range(statement.lineno, (statement.end_lineno or 0) + 1) if self._lines[n - 1].strip()]
        deeper = [Edit(self._offset(number), self._offset(number), step) for number in numbers]
        return [self.insert_before(statement, f"{header}:"), *deeper]

    def apply(self, edits: tuple[Edit, ...]) -> bytes:
        """Gives the file's new bytes. Edits at one place keep their order."""
        text, done = b"", 0
        for edit in sorted(edits, key=lambda each: (each.start, each.end)):
            text += self._text[done : edit.start] + edit.text.encode()
            done = max(done, edit.end)
        return (text + self._text[done:]).decode().encode(self._encoding)

    def changed_lines(self, edits: tuple[Edit, ...]) -> list[range]:
        """Each stretch of the new text that differs, but for imports. A deletion stands for the line after it."""
        new = self.apply(edits).splitlines()
        changes = difflib.SequenceMatcher(None, self._original.splitlines(), new, autojunk=False).get_opcodes()
        stretches = [(first, max(end, first + 1)) for kind, _, _, first, end in changes if kind != "equal"]
        return [range(first + 1, end + 1) for first, end in stretches if not new[first].startswith(b"import ")]

    def diff(self, edits: tuple[Edit, ...], folder: str) -> str:
        """For `git apply` in that folder if the file is within it, and else in the file's own."""
        name = os.path.relpath(self.file, folder)
        name = os.path.basename(name) if name.startswith(os.pardir) else name
        old, new = (io.BytesIO(each).readlines() for each in (self._original, self.apply(edits)))
        names = [os.fsencode(f"{side}/{name}" + "\t" * (" " in name)) for side in "ab"]
        lines = difflib.diff_bytes(difflib.unified_diff, old, new, names[0], names[1])
        patch = b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)
        return patch.decode(errors="surrogateescape")
