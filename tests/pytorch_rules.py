"""Each deliberate difference of the engine, as a change to PyTorch that removes it.

A disagreement is put down to a rule only if it vanishes, to the byte, once PyTorch follows that rule too. This is
imported inside the worker."""

import contextlib
import gc
from unittest import mock

import torch
import torch.utils._pytree
import torch.utils.checkpoint
from leakloop.memory.census import Census

in_force = contextlib.ExitStack()


def wrapping(owner, name, wrapper):
    original = getattr(owner, name)
    return mock.patch.object(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def fresh(gradient):
    return None if gradient is None else gradient.clone(memory_format=torch.contiguous_format)


def fresh_gradients():
    def grad(original, *args, **kwargs):
        return tuple(map(fresh, original(*args, **kwargs)))

    def register_hook(original, tensor, hook):
        if tensor._backward_hooks is None:
            original(tensor, fresh)
        return original(tensor, hook)

    def backward(original, *args, **kwargs):
        tensors = [each for each in gc.get_objects() if isinstance(each, torch.Tensor) and each.requires_grad]
        unset = [each for each in tensors if not each._is_view() and each.is_leaf and each.grad is None]
        unset += [
            each for each in tensors if each._is_view() and each._version == 0 and each.is_leaf and each.grad is None
        ]
        del tensors
        try:
            original(*args, **kwargs)
        finally:
            for leaf in unset:
                if leaf.grad is not None and not leaf.grad.requires_grad:
                    leaf.grad = leaf.grad.clone()

    def apply(original, node, *gradients):
        return original(node, *map(fresh, gradients))

    yield wrapping(torch.autograd.function.BackwardCFunction, "apply", apply)
    yield wrapping(torch.autograd, "grad", grad)
    yield wrapping(torch.Tensor, "register_hook", register_hook)
    yield wrapping(torch.autograd, "backward", backward)


def copied_seeds():
    def backward(original, roots, seeds=None, *args, **kwargs):
        return original(roots, torch.utils._pytree.tree_map(fresh, seeds), *args, **kwargs)

    yield wrapping(torch.autograd, "backward", backward)


def clean_failures():
    def run(original, *args, **kwargs):
        try:
            return original(*args, **kwargs)
        except RuntimeError:
            with torch.enable_grad():
                torch.zeros((), requires_grad=True).backward()
            raise

    yield wrapping(torch.autograd, "backward", run)
    yield wrapping(torch.autograd, "grad", run)


def composite_products():
    def unviewed(original, *args, **kwargs):
        result = original(*args, **kwargs)
        return result.clone() if result._is_view() else result

    def with_vectors_viewed(original, left, right):
        if min(left.dim(), right.dim()) != 1:
            return unviewed(original, left, right)
        product = original(left[None] if left.dim() == 1 else left, right[:, None] if right.dim() == 1 else right)
        *batch, rows, columns = product.shape
        return torch.ops.aten._unsafe_view(product, batch + [rows] * (left.dim() > 1) + [columns] * (right.dim() > 1))

    for owner, name in [(torch, "matmul"), (torch.Tensor, "matmul"), (torch.Tensor, "__matmul__")]:
        yield wrapping(owner, name, with_vectors_viewed)

    def linear(original, input, weight, bias=None):
        product = unviewed(original, input, weight)
        return product if bias is None else product + bias

    yield wrapping(torch.nn.functional, "linear", linear)
    yield wrapping(torch.nn.functional, "conv2d", unviewed)


def newer_leaves_first():
    def backward(original, roots, *args, **kwargs):
        pending = [each.grad_fn for each in ([roots] if torch.is_tensor(roots) else roots) if each.grad_fn]
        seen = set(pending)
        for node in pending:
            for index, (child, _) in enumerate(node.next_functions):
                if hasattr(child, "variable"):  # an accumulator, which was made along with its first user
                    child._set_sequence_nr(min(child._sequence_nr(), 2**63 + 16 * node._sequence_nr() + index))
                elif child is not None and child not in seen:
                    seen.add(child)
                    pending.append(child)
        del pending, seen
        return original(roots, *args, **kwargs)

    yield wrapping(torch.autograd, "backward", backward)


def separate_pieces():
    def register_hook(original, tensor, hook):
        is_piece = tensor.grad_fn is not None and tensor.grad_fn.name().startswith("Split")
        return original(tensor, (lambda grad: None if grad is None else hook(grad)) if is_piece else hook)

    yield wrapping(torch.Tensor, "register_hook", register_hook)


def checked_shapes():
    def checkpoint(original, function, *arguments, **options):
        shapes = [each.shape for each in arguments if torch.is_tensor(each)]

        def checked(*again):
            if shapes != [each.shape for each in again if torch.is_tensor(each)]:
                raise RuntimeError("an input came back with another shape")
            return function(*again)

        return original(checked, *arguments, **options)

    yield wrapping(torch.utils.checkpoint, "checkpoint", checkpoint)


def stale_views_count():
    """Not a difference, but a limit of measuring: such a view's history cannot be read without rebuilding it."""

    def count_nodes(original, census, *args):
        stale = [each for each in census.tensors() if each.requires_grad and each._is_view() and each._version > 0]
        return original(census, *args) + len(stale)

    yield wrapping(Census, "count_nodes", count_nodes)


RULES = {
    rule.__name__: rule
    for rule in [
        fresh_gradients,
        copied_seeds,
        clean_failures,
        composite_products,
        newer_leaves_first,
        separate_pieces,
        checked_shapes,
        stale_views_count,
    ]
}


def follow(*names):
    in_force.close()
    for name in names:
        for change in RULES[name]():
            in_force.enter_context(change)
