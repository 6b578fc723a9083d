"""Functions and modules of PyTorch's libraries, taken by rule and run unchanged.

transformers         every activation; each norm and rotary function of the `FAMILIES`
timm                 every class in the `LAYERS` that takes no argument, or only a width
torch.optim          every optimiser that has a single-tensor step
torch.distributions  `log_prob`, with validation, of every one with scalar or vector parameters

An entry is `make(wrap, rows)`. It gives a callable with `wrap` around the library's code, and that
callable's tensors.
"""

import importlib
import importlib.util
import inspect
import sys
import types
from functools import partial
from unittest import mock

import torch
from torch import distributions, nn

WIDTH = 256
FAMILIES = ("llama", "gemma2", "t5", "cohere", "olmo", "gptj", "glm", "phi3", "nemotron")
LAYERS = ("activations", "norm", "grn", "layer_scale")


def defined_in(module):
    return {
        k: v for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
    }


def of_module(make, is_image, wrap, rows):
    module = make()
    for parameter in module.parameters():
        nn.init.uniform_(parameter, 0.5, 1.5)
    x = torch.randn(1, WIDTH, rows // 2, 2) if is_image else torch.randn(1, rows // 2, 2, WIDTH)
    return wrap(module.forward), [x.to(next(module.parameters(), x).dtype)]


def of_rotary(function, wrap, rows):
    def tensor(name):
        is_table = name in ("cos", "sin")
        if "tensor" in inspect.signature(function).parameters:  # Its tables are half as wide.
            return torch.randn(1, rows, 32) if is_table else torch.randn(1, rows, 4, 64)
        return torch.randn(1, rows, 64) if is_table else torch.randn(1, 4, rows, 64)

    return wrap(function), list(map(tensor, required(function) or ("q", "k", "cos", "sin")))


def required(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
    ]


def from_transformers():
    activations = importlib.import_module("transformers.activations").ACT2FN
    for name in activations:
        yield name, partial(of_module, partial(activations.__getitem__, name), False)
    for family in FAMILIES:
        module = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
        for name, value in defined_in(module).items():
            if name.endswith(("Norm", "Norm1P")):
                yield name, partial(of_module, partial(value, WIDTH), False)
            elif name.startswith(("rotate_", "apply_rotary")):
                yield f"{family}.{name}", partial(of_rotary, value)


def from_timm():
    # These layers need nothing of torchvision, which the packages' own `__init__` would import.
    (root,) = importlib.util.find_spec("timm").submodule_search_locations
    for name, path in (("timm", root), ("timm.layers", f"{root}/layers")):
        sys.modules.setdefault(name, types.ModuleType(name)).__path__ = [path]
    for layer in LAYERS:
        for name, kind in defined_in(importlib.import_module(f"timm.layers.{layer}")).items():
            if isinstance(kind, type) and len(required(kind)) <= 1:
                make = partial(kind, *[WIDTH] * len(required(kind)))
                yield name, partial(of_module, make, "2d" in name or "Group" in name)


def of_optimiser(kind, module, name, wrap, rows):
    parameter, step = torch.randn(rows, WIDTH), wrap(getattr(module, name))
    parameter.grad = torch.randn_like(parameter)
    momentum = {"momentum": 0.9} if "momentum" in inspect.signature(kind).parameters else {}
    optimiser = kind([parameter], lr=0.01, foreach=False, **momentum)
    optimiser.step()
    with mock.patch.object(module, name) as spy:
        optimiser.step()
    args, kwargs = spy.call_args
    return lambda: (step(*args, **kwargs), parameter)[1], []


def from_optim():
    for kind in vars(torch.optim).values():
        if isinstance(kind, type) and kind.__module__.startswith("torch.optim."):
            module = sys.modules[kind.__module__]
            if hasattr(module, name := f"_single_tensor_{kind.__name__.lower()}"):
                yield kind.__name__, partial(of_optimiser, kind, module, name)


def parameters_of(kind):
    names = required(kind) + ["logits"] * ("logits" in inspect.signature(kind).parameters)
    known = kind.arg_constraints if isinstance(kind.arg_constraints, dict) else {}
    try:
        transforms = {name: distributions.transform_to(known[name]) for name in names}
    except (KeyError, NotImplementedError):
        return {}
    has_matrix = any(known[name].event_dim > 1 for name in names)
    return {} if has_matrix or names == ["loc"] else transforms


def of_distribution(kind, wrap, rows):
    transforms = parameters_of(kind)
    given = [transform(torch.randn(rows, WIDTH) / 4) for transform in transforms.values()]
    value = kind(**dict(zip(transforms, given, strict=True))).sample()

    def log_prob(*tensors):
        return kind(**dict(zip(transforms, tensors, strict=True)), validate_args=True).log_prob(
            value
        )

    return wrap(log_prob), given


def from_distributions():
    for name, kind in vars(distributions).items():
        is_one = isinstance(kind, type) and issubclass(kind, distributions.Distribution)
        if is_one and parameters_of(kind):
            yield name, partial(of_distribution, kind)


SOURCES = {
    "transformers": from_transformers,
    "timm": from_timm,
    "optim": from_optim,
    "distributions": from_distributions,
}
