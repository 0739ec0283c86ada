"""Tests that know nothing of leakloop."""

import threading
import unittest

import pytest
import samples
import torch
from torch.autograd import gradcheck, gradgradcheck


def leaf(*shape):
    return torch.rand(*shape, dtype=torch.double, requires_grad=True)


@torch.library.custom_op("suite::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return samples.keeps_if(lambda each: not each.is_contiguous(), x)


doubled.register_fake(lambda x: x * 2)


def test_lambda():
    size = 1
    assert gradcheck(lambda x: samples.keeps_if(lambda each: each.shape == (size,), x), leaf(3))


def test_opcheck():
    torch.library.opcheck(torch.ops.suite.doubled.default, (torch.rand(3),), test_utils="test_schema")


class Old(unittest.TestCase):
    def test_in_unittest(self):
        self.assertTrue(gradgradcheck(lambda x: samples.keeps_if(lambda each: each.dim() == 0, x), inputs=[leaf(3)]))


def test_sound_twice():
    assert gradcheck(torch.sin, leaf(3)) and gradgradcheck(torch.sin, leaf(3))


def test_muted():
    assert gradcheck(samples.KeepsHalf(), leaf(3))


def test_collectable():
    assert gradcheck(samples.KeepsWideOutput.apply, (leaf(2, 4), leaf(4)))


def test_wrong_gradient_is_no_example():
    with pytest.raises(RuntimeError):
        gradcheck(lambda x: x.detach() * x, leaf(3))


def test_unpicklable():
    lock = threading.Lock()
    assert gradcheck(lambda x: x * (2 + lock.locked()), leaf(3))
