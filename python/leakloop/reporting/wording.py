"""A report in words, before any layout: what the terminal's text and the page have in common."""

from __future__ import annotations

import os
from typing import NamedTuple

from leakloop.reporting import fake_gpu, gate
from leakloop.reporting.folding import groups_of, name_ranks
from leakloop.reporting.formats import format_bytes, format_seconds, number
from leakloop.reporting.record import Record

MAX_KEPT_SHOWN = 4
MAX_CHAIN_SHOWN = 16
MAX_PEAK_TENSORS_SHOWN = 3
PATTERNS = {
    "sawtooth": "a sawtooth: memory rises, and falls back again",
    "step": "a one-time step, after which memory stays level",
    "filled": "memory rose for a while, as when a buffer fills, and then stayed level",
    "rising peak": "a rising peak: later iterations need more memory, but keep nothing of earlier ones",
    "allowed growth": "only what was allowed to grow does",
}
KINDS = {
    "filling": "a bounded container that is not yet full; the growth ends when it is",
    "collectable": "garbage that waits for Python's collector, which does not see how large tensors are",
    "released": "graphs pile up through each run of the loop, and are dropped without a backward pass through them",
}
PARTS = {"parameter": "parameters", "gradient": "gradients", "activation": "activations"}
PARTS |= {"optimizer temporary": "optimizer temporaries", "workspace": "workspaces"}
WHERE = {"host": " of host memory", "children": " in child processes", "pinned memory": " of pinned memory"}
WHERE |= {"device memory": " outside PyTorch's allocator", "private pools": " in private pools"}
OWNERSHIPS = {"cycle": "cycle", "held": "held by", "lost": "lost"}


def is_from_check(record: Record) -> bool:
    return "rules" in record


def _running_out(record: Record) -> str:
    return "descriptors run out" if record["memory"] == "descriptors" else "memory runs out"


class Statement(NamedTuple):
    """A headline, and the line of source that it is about, if there is one."""

    headline: str
    file: str | None = None
    line: int | None = None
    note: str = ""


class Row(NamedTuple):
    label: str
    """It is empty if the row goes on from the one before."""
    text: str
    is_drawn: bool = False
    """Whether the page has a picture of it instead."""


class Wording:
    def __init__(self, record: Record, name: str) -> None:
        self.record = record
        self.name = name
        self.statements: list[Statement] = []
        self.rows: list[Row] = []
        self.kept: list[str] = []
        chain, half = record["chain"] if record["kind"] else [], MAX_CHAIN_SHOWN // 2
        self.chain: list[str] = chain if len(chain) <= MAX_CHAIN_SHOWN else [*chain[:half], "...", *chain[-half:]]
        self.patch: str = (record["fix"] or {}).get("patch") or ""
        self.parts = {PARTS.get(role, role): size for role, size in record["peak_parts"].items() if size}

        self._peak_bytes = sum(self.parts.values()) if record["out_of_memory"] else record["peak_bytes"]
        self.is_about_peak: bool = (record["out_of_memory"] and record["kind"] is None) or gate.is_over(record)
        self.choices: list[Record] = record["choices"]

        if gate.is_over(record) and record["error"] is None:
            peak, limit = format_bytes(gate.largest_peak(record)), format_bytes(record["max_peak_bytes"])
            headline = f"a peak of {peak} is over the limit of {limit}"
            self.statements.append(Statement(headline, record["peak_file"], record["peak_line"], "the peak"))
        if self.is_about_peak:
            self._remedies()
            self._peak()
        if (error := record["error"]) is not None:
            phase = f" during {record['peak_phase']}" if record["peak_phase"] else ""
            headline = (f"out of memory{phase}" if record["out_of_memory"] else "error") + (
                "" if error["iteration"] is None else f" in iteration {error['iteration']:,}"
            )
            self.statements.append(
                Statement(headline, error["file"], error["line"], "{type}: {message}".format(**error))
            )
        if record["verdict"] in ("leak", "fault"):
            self._bug()
        elif record["kind"] is not None:
            self._growth()
        elif is_from_check(record) and error is not None:
            return
        elif self.is_about_peak:
            self._row(
                "leak", f"undecided: {record['message']}" if record["message"] else "none; the loop's memory is steady"
            )
        elif record["message"]:
            self.statements.append(Statement(f"undecided: {record['message']}"))
        else:
            self._steady()
        self._fit()
        if not self.is_about_peak:
            self._peak()
            self._remedies()
        self._gate()
        self._devices()
        if record["loop_line"] is not None:
            self._row("loop", f"{self._place_of(record, 'loop_')}, {record['iterations']:,} iterations")
        if record["fake_gpu"]:
            self.rows += [
                Row(*each)
                for each in fake_gpu.rows(
                    record["fake_gpu"], lambda file, line: self.place(file, line) if line else file
                )
            ]
        if not record["finished"]:
            self._row("so far", "the process was killed or is still running, and this covers the run until then")

    @property
    def series(self) -> dict[str, list[int]]:
        """Where the peak is the trouble, only that is plotted, with the iteration that it has cut short."""
        series = self.record["series"]
        if not self.is_about_peak or self.record["kind"]:
            return dict(series)
        iterations, peaks = (series["iteration"], series["peak"]) if series.get("peak") else ([0], [0])
        is_later = self._peak_bytes > max(peaks)
        return {
            "iteration": iterations + [iterations[-1] + 1] * is_later,
            "peak": peaks + [self._peak_bytes] * is_later,
        }

    @property
    def link(self) -> str:
        """It joins the headlines."""
        return "until then, " if self.record["error"] else "and memory "

    @property
    def tone(self) -> str:
        """The verdict that gives the report its colour."""
        return "grows" if self.is_about_peak else str(self.record["verdict"])

    def file_name(self, file: str) -> str | None:
        """It is None for the script itself."""
        if file == (self.record["script"] or os.path.abspath(self.record["file"])):
            return None
        relative = os.path.relpath(file)
        short = file.split(f"site-packages{os.sep}")[-1] if relative.startswith("..") else relative
        return str(self.record["cells"].get(file, short))

    def place(self, file: str, line: int) -> str:
        name = self.file_name(file)
        return (
            f"line {line}"
            if name is None
            else f"{name}, line {line}"
            if file in self.record["cells"]
            else f"{name}:{line}"
        )

    def source_line(self, file: str, line: int) -> str | None:
        text = self.record["source"].get(file, {}).get(str(line))
        return None if text is None else str(text)

    def _place_of(self, fields: Record, prefix: str) -> str:
        """It is empty if that place is not known."""
        line = fields[f"{prefix}line"]
        return "" if line is None else self.place(fields[f"{prefix or 'line_'}file"], line)

    def _made(self, fields: Record) -> str:
        return f", made at {place}" if (place := self._place_of(fields, "made_")) else ""

    def _row(self, label: str, text: str, is_drawn: bool = False) -> None:
        self.rows.append(Row(label, text, is_drawn))

    def _steady(self) -> None:
        record = self.record
        period = f", repeating every {record['period']} iterations" * (record["period"] > 1)
        self.statements.append(Statement("steady" + period))
        if record["pattern"] is not None:
            self._row("pattern", PATTERNS[record["pattern"]] + (f": {record['place']}" if record["place"] else ""))
        self._row("live", f"{format_bytes(record['live_bytes'])} at the end of an iteration")
        if record["borrowed_bytes"] > 0:
            size = format_bytes(record["borrowed_bytes"])
            self._row("", f"{size} of that is memory-mapped, another library's, or older than the watching")
        others = "but not the memory of the process, which was not asked for or needs psutil"
        if "host" in record["measured"]:
            others = "and the memory of the process and its children"
        if not is_from_check(record):
            self._row("measured", f"tensor bytes and graph nodes, {others}")
        if any(each["name"].startswith("cuda") for each in record["devices"]):
            rest = "`cudaMalloc`, pinned memory, events, streams and graphs"
            self._row("", f"also {rest}" if "cuda" in record["measured"] else f"but not {rest}")

    def _stack(self) -> None:
        for index, frame in enumerate(self.record["stack"]):
            place = frame["file"] if frame["line"] is None else self.place(frame["file"], frame["line"])
            self._row("" if index else "at", f"{frame['function']} ({place})" if frame["function"] else place)

    def _bug(self) -> None:
        record = self.record
        headline = f"{record['verdict']} on {record['device']}: {record['message']}"
        self.statements.append(Statement(headline, record["line_file"], record["line"], "shows here"))
        if self.chain:
            self._row(OWNERSHIPS.get(record["ownership"], "held by"), " -> ".join(self.chain), is_drawn=True)
        self._stack()
        if record["advice"]:
            self._row("fix", record["advice"])
        for index, signature in enumerate([record["signature"], *record["further_signatures"]]):
            self._row("and" if index else "signature", signature)

    def _growth(self) -> None:
        record = self.record
        size, nodes, kind = record["bytes_per_iteration"], record["nodes_per_iteration"], record["kind"]
        parts = [format_bytes(size)] * (size > 0) + [f"{number(nodes, 2)} node{'s' * (nodes != 1)}"] * (nodes > 0)
        if count := record["count_per_iteration"]:
            owner = "" if record["memory"] in ("threads", "descriptors") else "CUDA "
            parts = [f"{number(count, 2)} {owner}{record['memory'].removesuffix('s' * (count == 1))}"]
        where = WHERE.get(record["memory"], "") + (
            f" on {record['growing_device']}" if record["growing_device"] else ""
        )
        headline = f"grows by {' and '.join(parts)}{where} an iteration" if parts else "grows"
        verb = "closes" if record["is_cycle"] else "keeps" if self.chain else "makes"
        self.statements.append(Statement(headline, record["line_file"], record["line"], f"{verb} {record['message']}"))
        if record["line"] is None:
            self._row("cause", record["message"])
        self._row("kind", f"{kind}: {KINDS[kind]}" if kind in KINDS else kind)
        if kind == "collectable":
            self._row("", "the growth and the plot count that garbage as if the collector never ran")
        if record["released_bytes"] > 0:
            self._row("adds", f"{format_bytes(record['released_bytes'])} by the end of a run")
        if record["seconds_left"] is not None and not record["finished"]:
            self._row("left", f"about {format_seconds(record['seconds_left'])} until {_running_out(record)}")
        if self.chain:
            self._row("cycle" if record["is_cycle"] else "held by", " -> ".join(self.chain), is_drawn=True)
        if len(record["stack"]) > 1:
            self._stack()
        self._kept()
        for index, other in enumerate(record["holders"][1:]):
            keeper = f"{other['place']} keeps " if other.get("place") else ""
            where = f", at {place}" if (place := self._place_of(other, "")) else ""
            self._row("" if index else "also", f"{keeper}{other.get('message', other['chain'][0])}{where}")
        if record["fix"]:
            self._row("fix", record["fix"]["change"])
        if self.patch and is_from_check(record):
            self._row("", f"re-run with this change: {record['fix']['verdict']}")
        elif self.patch:
            self._row("", "re-run with this change: steady, with the same outputs, losses, gradients and printed text")
        elif record["tried"]:
            self._row("tried", record["tried"])
        for each in self.choices:
            self._row("choice", f"{each['change']}; but {each['cost']}")

    def _kept(self) -> None:
        record, kept = self.record, self.record["kept"]
        if record["bytes_per_iteration"] == 0 and not kept and record["made_line"] is not None:
            self._row("keeps", f"no tensor data, but host memory for what {self._place_of(record, 'made_')} makes")
        for each in kept[:MAX_KEPT_SHOWN]:
            amount = format_bytes(each["bytes"])
            if each["shown_bytes"] < each["bytes"]:
                amount = f"a view of {format_bytes(each['shown_bytes'])} that pins a base of {amount}"
            self.kept.append(f"{each['what']}, {amount}{self._made(each)}")
        if len(kept) > MAX_KEPT_SHOWN:
            self.kept.append(f"and {len(kept) - MAX_KEPT_SHOWN} more")
        for index, text in enumerate(self.kept):
            self._row("" if index else "keeps", text, is_drawn=bool(self.chain))

    def _fit(self) -> None:
        record = self.record
        if not record["fake_gpu"] or not (record["devices"] or record["out_of_memory"]):
            return
        size = format_bytes(record["fake_gpu"]["bytes"])
        most = max((each["peak_reserved_bytes"] + each["outside_bytes"] for each in record["devices"]), default=0)
        if record["out_of_memory"] and "CUDA" in (record["error"] or {}).get("message", ""):
            self._row("fits", f"no, not in {size}")
        elif record["error"] is None:
            answer = "so far" if record["kind"] or record["verdict"] != "steady" else "yes"
            self._row("fits", f"{answer}: it takes {format_bytes(most)} of {size}, before what is not counted")

    def _peak(self) -> None:
        record = self.record
        if not record["peak_tensors"]:
            return
        where = f" at {place}" if (place := self._place_of(record, "peak_")) else ""
        where += f", in {record['peak_phase']}" if record["peak_phase"] else ""
        size = format_bytes(self._peak_bytes) + (f" on {record['peak_device']}" if record["peak_device"] else "")
        size += "" if record["peak_rank"] is None else f" on rank {record['peak_rank']}"
        if record["out_of_memory"]:
            self._row("alive", f"{size} when memory ran out{where}")
            inner = (record["error"] or {}).get("raised_in")
            if inner and (inner["file"], inner["line"]) != (record["peak_file"], record["peak_line"]):
                self._row("", f"within that, at {self.place(inner['file'], inner['line'])}")
        else:
            seen = where if record["peak_is_exact"] else f"; the most that was seen{where}:"
            self._row("peak", size + seen)
        self._row("", ", ".join(f"{part} {format_bytes(size)}" for part, size in self.parts.items()), is_drawn=True)
        if 20 * record["peak_unexplained_bytes"] > self._peak_bytes:
            self._row(
                "",
                f"{format_bytes(record['peak_unexplained_bytes'])} of it is unexplained: no holder or maker is known",
            )
        for index, tensor in enumerate(record["peak_tensors"]):
            is_large = 20 * tensor["bytes"] >= self._peak_bytes
            if index < MAX_PEAK_TENSORS_SHOWN or (is_large and (self.is_about_peak or tensor["never_read_again"])):
                self._row("" if index else "largest", self._tensor(tensor))

    def _tensor(self, tensor: Record) -> str:
        layout = f" {tensor['dtype']}{tensor['shape']}" if tensor.get("dtype") else ""
        role = tensor["role"] + (f", saved by {tensor['saved_by']}" if tensor.get("saved_by") else "")
        text = f"{format_bytes(tensor['bytes'])}{layout}, {tensor['holder'] or 'unnamed'} ({role}){self._made(tensor)}"
        if tensor["role"] != "parameter":
            text += "".join(
                f" {word} {tensor[name]}" for word, name in [("in", "module"), ("by", "function")] if tensor.get(name)
            )
        return text + "; it is never read again" * bool(tensor["never_read_again"])

    def _remedies(self) -> None:
        """Unless the peak is the trouble, only those are given that cost nothing."""
        remedies = [each for each in self.record["peak_remedies"] if self.is_about_peak or not each["cost"]]
        for index, each in enumerate(remedies):
            cost = f" Cost: {each['cost']}." if each["cost"] else ""
            self._row(
                "or" if index else "remedy", f"saves about {format_bytes(each['bytes'])}: {each['change']}.{cost}"
            )

    def _gate(self) -> None:
        limit, changes = self.record["max_peak_bytes"], self.record["baseline"]
        if limit is not None and not gate.is_over(self.record):
            self._row("limit", f"the peak is within {format_bytes(limit)}")
        for index, text in enumerate([] if changes is None else list(map(gate.word_change, changes)) or ["nothing"]):
            self._row("" if index else "changed", text)

    def _devices(self) -> None:
        for device in self.record["devices"]:
            allocated, reserved = format_bytes(device["allocated_bytes"]), format_bytes(device["reserved_bytes"])
            self._row(device["name"], f"{allocated} allocated, and {reserved} reserved")
            if device.get("peak_reserved_bytes"):
                allocated, reserved = (format_bytes(device[f"peak_{each}_bytes"]) for each in ("allocated", "reserved"))
                self._row("", f"at most {allocated} allocated, and {reserved} reserved")
            if device.get("outside_bytes"):
                self._row("", f"{format_bytes(device['outside_bytes'])} more outside PyTorch's allocator")
        if self.record["devices"]:
            self._row("", "reserved memory, which `nvidia-smi` shows, includes freed blocks that are kept for reuse")


def _name_processes(processes: list[Record]) -> str:
    ranks = [each["rank"] for each in processes if each["rank"] is not None]
    pids = [str(each["pid"]) for each in processes if each["rank"] is None]
    others = f"process {pids[0]}" if len(pids) == 1 else f"{len(pids)} processes"
    return " and ".join([name_ranks(ranks)] * bool(ranks) + [others] * bool(pids))


def word(report: Record) -> list[Wording]:
    """One for each group of processes that agree, worst first."""
    is_alone = len(report["processes"]) <= 1 and report["rank"] is None
    return [
        Wording(each, each["file"] if is_alone or not processes else f"{each['file']}, {_name_processes(processes)}")
        for each, processes in groups_of(report)
    ]


def notice(record: Record) -> str:
    """One line on a leak that has just been diagnosed."""
    wording = Wording(record, record["file"])
    headline, file, line, note = wording.statements[-1]
    who = record["file"] + ("" if record["rank"] is None else f", rank {record['rank']}")
    cause = record["message"] if file is None or line is None else f"{wording.place(file, line)} {note}"
    holder = f" in `{record['place']}`" if record["holder"] else ""
    left = record["seconds_left"]
    outlook = "" if left is None else f"; at this rate, {_running_out(record)} in about {format_seconds(left)}"
    return f"{who}: so far, memory {headline}: {cause}{holder}{outlook}"
