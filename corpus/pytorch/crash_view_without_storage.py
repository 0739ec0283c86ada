# leakloop: 1
# verdict: steady
# signature: crash: assertion `self.has_storage()` in TensorShape.cpp
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch

class Case:
    def __init__(self, call, inputs):
        self.call = call
        self.inputs = [each.detach().clone().requires_grad_(each.is_floating_point()) for each in inputs]
        self.leaves = [each for each in self.inputs if each.requires_grad]

    def outputs(self, *inputs):
        result = self.call(*(inputs or [each.clone() for each in self.inputs]))
        return [each for each in torch.utils._pytree.tree_leaves(result) if isinstance(each, torch.Tensor)]

    def loss(self, *inputs):
        return sum(each.to_dense().real.sum() for each in self.outputs(*inputs))

    def converted(self, convert):
        return [convert(each) if each.requires_grad else each for each in self.inputs]

def case_of(function, arguments, options):
    leaves, tree = torch.utils._pytree.tree_flatten((arguments, options))

    def call(*tensors):
        given = iter(tensors)
        filled = [next(given) if isinstance(each, torch.Tensor) else each for each in leaves]
        arguments, options = torch.utils._pytree.tree_unflatten(filled, tree)
        return function(*arguments, **options)

    return Case(call, [each for each in leaves if isinstance(each, torch.Tensor)])

import functools

def best_sample(samples, arguments_of):
    """Of the first few, one whose tensors are matrices, because every layout can hold those."""

    def merit(sample):
        tensors = [each for each in torch.utils._pytree.tree_leaves(arguments_of(sample)) if isinstance(each, torch.Tensor)]
        return all(each.numel() > 1 for each in tensors), all(each.dim() == 2 for each in tensors)

    return max((sample for sample, _ in zip(samples, range(12))), key=merit)

@functools.cache
def op_sample(name):
    from torch.testing._internal import common_methods_invocations as databases

    lists = ["op_db"] + [each for each in dir(databases) if each.startswith("foreach_") and each.endswith("_db")]
    op = next(op for each in lists for op in getattr(databases, each) if op.full_name == name)
    types = op.supported_dtypes("cpu")
    dtype = torch.float32 if torch.float32 in types else min(types, key=str)
    sample = best_sample(op.sample_inputs("cpu", dtype), lambda each: (each.input, each.args))
    return op, (sample.input, *sample.args), sample.kwargs

def op_case(name):
    return case_of(*op_sample(name))

def step():
    case = op_case('diagonal_scatter')
    case.loss(*case.converted(torch.Tensor.to_mkldnn)).backward()

for i in range(100):
    step()
