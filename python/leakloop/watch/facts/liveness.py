"""Says from a frame's bytecode whether a variable will be read again."""

from __future__ import annotations

import dis
import functools
import types

ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
JUMPS_ALWAYS = ("JUMP_FORWARD", "JUMP_ABSOLUTE", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
ON_VARIABLES = ("_FAST", "_NAME", "_GLOBAL")


def _uses(instruction: dis.Instruction, name: str) -> str | None:
    """Whether it is a LOAD, a STORE or a DELETE of that variable. Newer Pythons join two in one instruction."""
    if not any(kind in instruction.opname for kind in ON_VARIABLES):
        return None
    names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
    actions = [word for word in instruction.opname.split("_") if word in ("LOAD", "STORE", "DELETE")]
    return next((action for action, each in zip(actions, names) if each == name), None)


def _is_read_within(code: types.CodeType, name: str) -> bool:
    """By any function or class that is defined in that code."""
    inner = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    reads = (each for function in inner for each in dis.get_instructions(function) if "_FAST" not in each.opname)
    return any(_uses(each, name) == "LOAD" for each in reads) or any(_is_read_within(each, name) for each in inner)


@functools.lru_cache(maxsize=1024)
def is_read_again(code: types.CodeType, offset: int, name: str) -> bool:
    """Whether any path from that instruction reads the variable before it binds it anew."""
    if name in code.co_cellvars + code.co_freevars or _is_read_within(code, name):
        return True
    instructions = list(dis.get_instructions(code))
    index_at = {each.offset: index for index, each in enumerate(instructions)}
    pending = [max(index for at, index in index_at.items() if at <= offset)]
    seen = set()
    while pending:
        index = pending.pop()
        if index in seen or index == len(instructions):
            continue
        seen.add(index)
        instruction = instructions[index]
        if (use := _uses(instruction, name)) == "LOAD":
            return True
        if use is not None or instruction.opname in ENDS:
            continue
        if instruction.opcode in dis.hasjrel + dis.hasjabs:
            pending.append(index_at[instruction.argval])
        if instruction.opname not in JUMPS_ALWAYS:
            pending.append(index + 1)
    return False
