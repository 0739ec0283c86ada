"""A scalar autograd in pure Python, to show how little a new framework needs in order to be fuzzed."""

from __future__ import annotations

import math


class Value:
    def __init__(self, data: float, parents: tuple[tuple[Value, float], ...] = ()) -> None:
        self.data = data
        self.grad = 0.0
        self.parents = parents
        """The values that this one was computed from, each with the derivative by it."""

    def __add__(self, other: Value) -> Value:
        return Value(self.data + other.data, ((self, 1.0), (other, 1.0)))

    def __mul__(self, other: Value) -> Value:
        return Value(self.data * other.data, ((self, other.data), (other, self.data)))

    def tanh(self) -> Value:
        result = math.tanh(self.data)
        return Value(result, ((self, 1 - result * result),))

    def detach(self) -> Value:
        return Value(self.data)

    def backward(self, grad: float = 1.0) -> None:
        self.grad += grad
        for parent, derivative in self.parents:
            parent.backward(grad * derivative)
