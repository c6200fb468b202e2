"""An accelerator that computes on the CPU, but refuses what a real one would.

It raises where an operation mixes its tensors with the CPU's, or makes float64, which Apple's
GPUs lack. It knows nothing of memory, autocast or speed. torch can register such a backend only
once per process, and only through private names, so `install` belongs in a process of its own.
"""

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

NAME = "pretend"
aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
FACTORIES = [
    *(aten.empty.memory_format, aten.empty_strided.default, aten.eye.default, aten.eye.m),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step),
]
libraries = []  # their registrations last only while they are referenced


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        if host.dtype == torch.float64:
            raise TypeError(f"the device {NAME} has no float64")
        layout = host.shape, host.stride(), host.storage_offset()
        self = torch.Tensor._make_wrapper_subclass(
            cls, *layout, dtype=host.dtype, device=f"{NAME}:0"
        )
        self.host = host
        return self

    # These two make Module.to replace parameters whole.
    def __tensor_flatten__(self):
        return ["host"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return DeviceTensor(inner["host"])

    def __reduce_ex__(self, protocol):
        return self.host.__reduce_ex__(protocol)  # a real device's tensors are saved from the CPU

    def tolist(self):
        return self.host.tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return dispatch(operation, args, kwargs or {})


def on_host(value):
    return value.host if isinstance(value, DeviceTensor) else value


def refuse_mixed_devices(operation, args, kwargs):
    if operation.overloadpacket is aten.copy_:
        return
    is_indexing = operation.overloadpacket in INDEXING  # indices may stay on the CPU
    for value in [args[0], *args[2:3]] if is_indexing else tree_leaves((args, kwargs)):
        if isinstance(value, torch.Tensor) and not isinstance(value, DeviceTensor) and value.ndim:
            raise RuntimeError(f"{operation}: expected one device, but found {NAME} and cpu")


def follow_layout(tensor):
    """After an in-place operation, such as unsqueeze_, has reshaped the host's tensor."""
    host = tensor.host
    if (tensor.shape, tensor.stride()) != (host.shape, host.stride()):
        with torch._C._DisableTorchDispatch():
            torch._C._set_meta_in_tls_dispatch_include(True)
            tensor.as_strided_(host.shape, host.stride(), host.storage_offset())
            torch._C._set_meta_in_tls_dispatch_include(False)


def dispatch(operation, args, kwargs):
    refuse_mixed_devices(operation, args, kwargs)
    to_cpu = torch.device(kwargs.get("device") or NAME).type == "cpu"
    inputs = {id(on_host(value)): value for value in tree_leaves((args, kwargs))}
    host_args, host_kwargs = tree_map(on_host, (args, kwargs))
    if "device" in kwargs:
        host_kwargs["device"] = "cpu"

    def wrap(result):
        if to_cpu or not isinstance(result, torch.Tensor):
            return result
        if not (operation._schema.is_mutable and id(result) in inputs):
            return DeviceTensor(result)
        if isinstance(original := inputs[id(result)], DeviceTensor):
            follow_layout(original)
        return original

    return tree_map(wrap, operation(*host_args, **host_kwargs))


class DeviceModule(_DummyBackendModule):
    """It shares the CPU's random generator."""

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        pass

    def manual_seed(self, seed):
        pass


def install():
    _setup_privateuseone_for_python_backend(NAME, DeviceModule())
    kernels, fallbacks = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    for factory in FACTORIES:
        kernels.impl(factory, lambda *a, op=factory, **k: dispatch(op, a, k), "PrivateUse1")

    def upload(source, target, non_blocking=False):  # torch.as_tensor goes past __torch_dispatch__
        return dispatch(aten.copy_.default, (target, source), {})

    kernels.impl(aten._copy_from.default, upload, "PrivateUse1")
    fallbacks.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    libraries.extend([kernels, fallbacks])
    torch.accelerator.current_accelerator = lambda *_, **__: torch.device(NAME)
    torch.accelerator.is_available = lambda: True
    torch.accelerator.device_count = lambda: 1
