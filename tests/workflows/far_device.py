"""A stand-in for a GPU: tensors stay on the CPU, but some are marked, and held to CUDA's rules."""

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

FAR, HOST = torch.device("cpu", 1), torch.device("cpu")
MIXING = {"copy_", "view_as", "__set__", "_has_compatible_shallow_copy_type"}
INDEXING = {"__getitem__", "__setitem__"}
READING = {"item", "tolist", "cpu", "nonzero", "__bool__", "__float__", "__int__"}


def is_far(tensor):
    return hasattr(tensor.untyped_storage(), "far")


class FarGenerator(torch.Generator):
    device = FAR


class FarDevice(TorchFunctionMode):
    """While `capturing`, nothing may pass to or from the host, as in a CUDA graph."""

    capturing, calls = False, 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        given = tree_leaves((args, kwargs))
        tensors = [part for part in given if isinstance(part, torch.Tensor)]
        far = any(map(is_far, tensors))
        if func == torch.Tensor.device.__get__:
            return FAR if far else HOST
        place = next((part for part in given if isinstance(part, torch.device)), None)
        if name == "to" and len(tensors) == 2:
            place = FAR if is_far(tensors[1]) else HOST
        place = HOST if name == "cpu" else place
        mixed = any(part.dim() and not is_far(part) for part in tensors)
        mixed |= any(isinstance(part, np.ndarray) for part in given)
        if far and not place:
            assert name not in ("numpy", "__array__"), "numpy cannot read the device"
            allowed = name in MIXING or (name in INDEXING and is_far(args[0]))
            assert allowed or not mixed, f"{name} mixes the device and the host"
        if "generator" in kwargs and isinstance(kwargs["generator"], FarGenerator):
            assert far or place == FAR, f"{name} draws on the host by the device's generator"
        assert not (self.capturing and (mixed or name in READING)), f"a graph cannot hold {name}"
        result = func(*args, **kwargs)
        if place and tensors and is_far(result) != (place == FAR):
            result = result.clone()
        if place == FAR or (far and not place and name not in MIXING):
            self.calls += 1
            for part in tree_leaves(result):
                if isinstance(part, torch.Tensor):
                    part.untyped_storage().far = True
        return result
