"""Answers each line of JSON on descriptor 3 with one line.

This process imports the framework and runs nothing. Requests are served by a forked child, so a crash costs
milliseconds, and a new child is a process in which nothing has ever run."""

from __future__ import annotations

import ctypes
import gc
import io
import json
import os
import resource
import signal
import socket
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from leakloop import fake_gpu
from leakloop.reporting import record
from leakloop.worker import cuda
from leakloop.worker.crashes import CrashLog, Unmeasured

CHANNEL = 3
SET_PARENT_DEATH_SIGNAL = 1
MAX_GROWTH_KIB = 256 * 1024

Message = dict[str, Any]


class Refusal(Exception):
    """Says why a service cannot start."""


class Service(Protocol):
    greeting: Message
    device: str

    def enter_child(self, crashes: CrashLog) -> None: ...

    def answer(self, request: Message) -> Message: ...

    def is_spoilt(self) -> bool:
        """Whether the last request has left the child in a state that would affect the next."""


def encode(message: Message) -> bytes:
    return json.dumps(message).encode() + b"\n"


def send(stream: io.BufferedIOBase, line: bytes) -> None:
    stream.write(line)
    stream.flush()


def end_with_parent(how: signal.Signals) -> None:
    ctypes.CDLL(None).prctl(SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(how))


def limit_memory() -> None:
    """A step that allocates without end then fails, rather than the machine. It may take half of the memory."""
    with open("/proc/self/statm") as figures:
        pages = int(figures.read().split()[5]) + os.sysconf("SC_PHYS_PAGES") // 2
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (pages * resource.getpagesize(), hard))


def _obstacle_to_device(service: Service) -> Message | None:
    """A step would take either of these for an error of its own, and then seem to leak nothing."""
    if service.device != "cuda":
        return None
    if cuda.was_started_before_fork():
        return {"refusal": cuda.STARTED_TOO_EARLY}
    return {"is_device_busy": True} if cuda.synchronize() == cuda.BUSY else None


def _with_news_of_device(reply: Message, service: Service) -> Message:
    if (service.device == "cuda" or cuda.is_in_use()) and (status := cuda.synchronize()):
        # Any other error is a state that would spoil the next step, such as a capture that was left open.
        reply["is_damaged"] = True
        if status in cuda.FAULTS:
            line = reply.get("error", [0])[0]
            reply = {"figures": [], "crash": f"{cuda.FAULTS[status]} on the GPU", "line": line, "is_damaged": True}
    if (fake := fake_gpu.loaded()) and (fake.reads or fake.refusals):
        reply["fake_gpu"] = fake.to_json()
        fake.clear()
    return reply


class Child:
    """Each of its replies begins with "+" if it goes on, and with "-" if it is about to exit."""

    def __init__(self, service: Service, crashes: CrashLog) -> None:
        self._crashes = crashes
        ours, theirs = socket.socketpair()
        self._pid = os.fork()
        with ours, theirs:
            self._stream = (ours if self._pid else theirs).makefile("rwb")
        if self._pid == 0:
            self._serve(service)
        self.is_alive = True

    def _serve(self, service: Service) -> NoReturn:
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            end_with_parent(signal.SIGKILL)
            limit_memory()
            self._crashes.arm()
            if obstacle := _obstacle_to_device(service):
                self._stream.readline()
                send(self._stream, b"-" + encode(obstacle))
                os._exit(0)
            service.enter_child(self._crashes)
            limit = None
            for line in self._stream:
                request = json.loads(line)
                signal.alarm(request["seconds"] + (0 if limit else request.get("seconds_to_start", 0)))
                reply = _with_news_of_device(self._answer(service, request), service)
                # What this request has leaked is hidden from the next, and collections stay short.
                gc.collect()
                gc.freeze()
                signal.alarm(0)
                # The first request may start CUDA, which is no reason to replace the child.
                resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
                limit = limit or resident + MAX_GROWTH_KIB
                is_spent = resident > limit or "unmeasured" in reply or reply.get("is_damaged") or service.is_spoilt()
                send(self._stream, (b"-" if is_spent else b"+") + encode(reply))
        except Exception:
            send(self._stream, b"-" + encode({"failure": traceback.format_exc()}))
        finally:
            os._exit(0)

    @staticmethod
    def _answer(service: Service, request: Message) -> Message:
        try:
            return service.answer(request)
        except Unmeasured as failure:
            return {"figures": [], "unmeasured": repr(failure.__cause__)}

    def ask(self, request: bytes) -> bytes:
        try:
            send(self._stream, request)
            reply = self._stream.readline()
        except ConnectionError:
            reply = b""
        if not reply.endswith(b"\n"):
            self.is_alive = False
            return encode(self._crashes.describe(os.waitpid(self._pid, 0)[1]))
        if reply.startswith(b"-"):
            self.end()
        return reply[1:]

    def end(self) -> None:
        if self.is_alive:
            self.is_alive = False
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)


def serve(start: Callable[[io.BufferedIOBase], Service]) -> int:
    """A request with `fresh` or `alone` gets a child of its own, and one with `renew` only ends the shared child."""
    channel = socket.socket(fileno=CHANNEL).makefile("rwb")
    warnings.simplefilter("ignore")
    gc.disable()
    try:
        fake_gpu.use_if_wanted()
        service = start(channel)
    except (Refusal, record.Refusal) as refusal:
        send(channel, encode({"refusal": str(refusal)}))
        return 2
    fake = fake_gpu.loaded()
    send(channel, encode({**service.greeting, **({"fake_gpu": fake.to_json()} if fake else {})}))
    if os.getpgrp() == os.getpid():
        # leakloop has made this the leader of a group, which has whatever a step has started. All end with leakloop.
        signal.signal(signal.SIGTERM, lambda *arguments: os.killpg(0, signal.SIGKILL))
        end_with_parent(signal.SIGTERM)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    crashes = CrashLog()
    sys.stdout.flush()
    gc.freeze()  # The imports' garbage is frozen too, because collecting it would take a sixth of the start.
    shared = None
    for line in channel:
        request = json.loads(line)
        if request.get("fresh") or request.get("alone"):
            child = Child(service, crashes)
            reply = child.ask(line)
            child.end()
        elif request.get("renew"):
            if shared is not None:
                shared.end()
            reply = encode({})
        else:
            if shared is None or not shared.is_alive:
                shared = Child(service, crashes)
            reply = shared.ask(line)
        send(channel, reply)
    if shared is not None:
        shared.end()
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    return 0
