"""Gradients on request, and functions with a gradient of the user's own."""

from sampan.autograd.backward_mode import backward, grad
from sampan.autograd.matrices import hessian, jacobian
from sampan.autograd.py_layer import PyLayer, PyLayerContext
from sampan.autograd.saving_hooks import saved_tensors_hooks
from sampan.runtime.grad_mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled

Function = PyLayer

__all__ = [
    "Function",
    "PyLayer",
    "PyLayerContext",
    "backward",
    "hessian",
    "jacobian",
    "saved_tensors_hooks",
]
