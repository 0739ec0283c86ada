"""What targets/torch.toml needs in order to measure PyTorch. None of this goes into a repro."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

from leakloop import fake_gpu
from leakloop.memory.counters import counter
from leakloop.worker import cuda

# Each child would otherwise import these anew, which takes seconds.
LAZY_MODULES = ["torch._decomp.decompositions_for_jvp", "torch._dynamo", "torch.utils.checkpoint"]
LAZY_MODULES_OF_COMPILERS = [
    "functorch.compile",
    "torch._dynamo.backends.debugging",
    "torch._functorch.aot_autograd",
    "torch._inductor.compile_fx",
    "torch.export._trace",
    "torch.utils.flop_counter",
]

STATE_QUERIES: list[Callable[[], object]] = [
    torch.is_grad_enabled,
    torch.is_inference_mode_enabled,
    torch.is_anomaly_enabled,
    torch.get_default_dtype,
    lambda: torch.is_autocast_enabled("cpu"),
    lambda: torch.is_autocast_enabled("cuda"),
    lambda: torch.cuda.is_initialized() and torch.cuda.current_stream().cuda_stream or 0,
    lambda: torch.autograd._profiler_enabled(),
    lambda: torch.autograd.forward_ad._current_level,
    lambda: torch._C._len_torch_dispatch_stack(),
    lambda: torch._C._len_torch_function_stack(),
    lambda: torch._C._is_fwd_grad_enabled(),
    lambda: torch._C._is_tracing(),
    lambda: torch._C._functorch.peek_interpreter_stack() is None,
    lambda: torch._C._autograd._saved_tensors_hooks_is_enabled(),
    lambda: torch._C._autograd._top_saved_tensors_default_hooks(True) is None,
]

KINDS_OF_CALL = 8
"""The sweep for waste takes no more of an entry's samples than this."""

NODES = ("node", "function", "cpp_function")
ABANDONED_OUTPUTS = "the outputs of a C++ Function whose apply has raised"
OWNERSHIP = {
    "counted": "c10::intrusive_ptr_target",
    "roles": {
        "c10::TensorImpl": "tensor",
        "c10::AutogradMetaInterface": "part",
        "torch::autograd::AccumulateGrad": "accumulator",
        "torch::autograd::PyNode": "function",
        "torch::autograd::CppNode": "cpp_function",
        "torch::autograd::Node": "node",
        "torch::autograd::CppFunctionSingleTensorPreHook": "retaining_hook",
    },
    # The first link between two roles counts.
    "links": [
        {"from": "tensor", "to": "accumulator", "weak": True},
        {"from": "retaining_hook", "to": "tensor", "weak": True},
        {"from": "wrapper", "to": "function", "weak": True},
        {"from": "function", "to": "attribute", "field": "ctx"},
        {"from": "tensor", "to": "tensor", "field": "'s base or .grad", "to_newer": ".grad", "usual": True},
        {"from": "accumulator", "to": "tensor", "field": ".variable", "to_older": "a leaf"},
        {
            "from": "cpp_function",
            "to": "tensor",
            "field": "'s ctx",
            "to_newer": "an output on the ctx of a C++ Function",
            "if_raised": ABANDONED_OUTPUTS,
        },
        {"from": "function", "to": "tensor", "field": "'s saved tensor", "to_newer": "a saved output", "usual": True},
        {"from": "node", "to": "tensor", "field": "'s saved tensor", "to_newer": "a saved output"},
        *(
            {"from": "tensor", "to": node, "field": ".grad_fn", "to_newer": "a change in place", "usual": True}
            for node in NODES
        ),
        *(
            {"from": node, "to": each, "field": ".next_functions", "to_newer": "an edge to a later node", "usual": True}
            for node in NODES
            for each in (*NODES, "accumulator")
        ),
    ],
    "blameless": ["ctx.saved_for_forward", "ctx.to_save", ABANDONED_OUTPUTS],
    "attributes": ["saved_for_forward", "to_save", "dirty_tensors", "non_differentiable"],
    "plumbing": ["c10::", "at::detail::", "CountingAllocator::", "torch._ops.OpOverload"],
    "registries": ["c10::cuda::CUDACachingAllocator::", "at::cuda::caching_host_allocator", "leakloop::blocks::"],
    "packages": ["torch._dynamo", "torch._inductor", "torch._export", "torch.export", "torch.fx"],
    "advice": [
        ["ctx.saved_for_forward", ""],
        ["ctx.to_save", ""],
        [ABANDONED_OUTPUTS, ""],
        ["ctx.", "cycle_through_ctx"],
        ["the ctx of a C++ Function", "cycle_through_saved_data"],
        ["PostHook", "cycle_through_hook"],
        ["through .grad", "cycle_through_grad"],
        ["a saved output", ""],
        ["a change in place", "cycle_through_saved"],
        ["PySavedVariableHooks", "cycle_through_saved"],
        ["PreHook", "cycle_through_hook"],
    ],
}
"""What the analysis of survivors needs to know of PyTorch's C++ classes. docs/evidence.md has the format."""


_is_prepared = False


def _in_fork(question: Callable[[], Any]) -> Any:
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writing, pickle.dumps(question()))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as stream:
        answer = stream.read()
    os.waitpid(child, 0)
    if not answer:
        raise RuntimeError("CUDA could not be started")
    return pickle.loads(answer)


def _answer_without_starting_cuda() -> None:
    """Many modules ask what the GPU is as they are imported, such as PyTorch's database of ops and its builder of
    extensions. That would start CUDA, which no child could then use. So until it does start, a fork is asked."""
    originals = {name: getattr(torch.cuda, name) for name in ("current_device", "get_device_properties")}

    @functools.cache
    def properties_of(index: int) -> Any:
        def read() -> Any:
            vars(torch.cuda).update(originals)
            real = originals["get_device_properties"](index)
            fields = {name: getattr(real, name) for name in dir(real) if not name.startswith("_")}
            return types.SimpleNamespace(
                **{name: each for name, each in fields.items() if type(each) in (int, bool, str)}
            )

        return _in_fork(read)

    def has_started() -> bool:
        return cuda.has_opened_device or torch.cuda.is_initialized()

    torch.cuda.current_device = lambda: originals["current_device"]() if has_started() else 0
    torch.cuda.get_device_properties = lambda device=None: (
        originals["get_device_properties"](device)
        if has_started()
        else properties_of(torch.cuda._get_device_index(device, optional=True))
    )
    # This comes first, because what else PyTorch has queued for the start asks the same questions.
    torch.cuda._queued_calls.insert(0, (lambda: vars(torch.cuda).update(originals), []))


def prepare(for_compilers: bool = True) -> None:
    """Only the first call counts, because a resident Python has made one before its workers do."""
    global _is_prepared
    if _is_prepared:
        return
    _is_prepared = True
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # otherwise asking starts CUDA, which no child could use
    if torch.cuda.is_available():
        _answer_without_starting_cuda()
    fake_gpu.adapt_pytorch()
    torch.set_num_threads(1)
    for name in LAZY_MODULES + LAZY_MODULES_OF_COMPILERS * for_compilers:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    counter().start()
    for query in list(STATE_QUERIES):
        try:
            query()
        except (AttributeError, TypeError):  # This release lacks it.
            STATE_QUERIES.remove(query)


def live_bytes() -> int:
    """cuBLAS keeps a large workspace for each stream. Counting those would cut a step's measurement short before it had
    been through PyTorch's pool of streams. If they do grow without end, so do their records on the heap."""
    return counter().read().bytes - sum(each.workspaces for each in counter().devices.in_use.values())


def global_state() -> list[object]:
    return [query() for query in STATE_QUERIES]


def node_pairs(tensor: torch.Tensor) -> Iterator[str]:
    """The type of the tensor's node, with that of each node that it feeds its gradients to."""
    node = tensor.grad_fn
    for following, _ in node.next_functions:
        yield f"{type(node).__name__} {type(following).__name__}"


def describe_operand(example: torch.Tensor) -> dict[str, list[Any]]:
    """Its shape, and the values that each argument of `varied` can take. That is in targets/torch/operands.toml."""
    traits: dict[str, list[Any]] = {}
    is_inexact = example.is_floating_point() or example.is_complex()
    if is_inexact:
        traits["requires_grad"] = [str(not example.requires_grad)]
    if example.layout != torch.strided or example.is_nested or example.is_quantized:
        return traits
    floats = [torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.complex64]
    dtypes = [*floats, torch.int64] if is_inexact else [torch.int64, torch.int32, torch.uint8]
    traits["dtype"] = [str(each) for each in dtypes if each != example.dtype]
    traits["layout"] = ["'strided'", "'transposed'", "'offset'", "'expanded'", "'channels_last'"][
        : 4 + (example.dim() == 4)
    ]
    if is_inexact:
        traits["holding"] = ["torch.nan", "torch.inf", "0.0", "-1e4"]
    return {**traits, "shape": list(example.shape)}


def import_databases(device: str) -> None:
    """They would start CUDA, to find out whether cuDNN works."""
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ["NUMBA_DISABLE_CUDA"] = "1"  # The databases ask numba for a GPU, which would start CUDA too.
    flags: Any = importlib.import_module("torch.testing._internal.common_cuda")
    if torch.cuda.is_available():
        flags.TEST_CUDNN = _in_fork(lambda: bool(flags.TEST_CUDNN))
    for name in ("common_methods_invocations", "common_modules"):
        importlib.import_module(f"torch.testing._internal.{name}")
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module("torch.testing._internal.common_optimizers")


def _names_of_ops() -> list[str]:
    from torch.testing._internal import common_methods_invocations as ops

    lists = [ops.op_db] + [
        each for name, each in vars(ops).items() if name.startswith("foreach_") and name.endswith("_db")
    ]
    return [f"{op.name}.{op.variant_test_name}".rstrip(".") for each in lists for op in each]


def database_forms_for_waste() -> list[dict[str, Any]]:
    """targets/torch/waste_sweep.toml defines what these call. Each alternative is another kind of call."""
    from torch.testing._internal.common_modules import module_db

    kinds = "|".join(map(str, range(KINDS_OF_CALL)))
    entries = [("op", name) for name in _names_of_ops()] + [("module", each.name) for each in module_db]
    return [
        {"name": f"{what} {name}", "step": f"case = {what}_call({name!r}, $({kinds}))", "makes": "case"}
        for what, name in entries
    ]


def database_forms() -> list[dict[str, Any]]:
    """A form for each entry of PyTorch's databases. targets/torch/sweep.toml defines what they call."""
    from torch.testing._internal.common_modules import module_db

    calls = {f"op {name}": f"op_case({name!r})" for name in _names_of_ops()}
    calls.update({f"module {each.name}": f"module_case({each.name!r})" for each in module_db})
    # Old releases have no database of optimizers.
    for each in getattr(sys.modules.get("torch.testing._internal.common_optimizers"), "optim_db", []):
        # The first configuration is the default, and the last has the most options.
        for number in (0, -1):
            calls[f"optimizer {each.name}[{number}]"] = f"optimizer_case({each.name!r}, {number})"
    return [{"name": name, "step": f"case = {call}", "makes": "case"} for name, call in calls.items()]
