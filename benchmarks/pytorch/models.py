"""Real models from huggingface.co, with their norms, activations and rotary embedding decorated.

Times are the least of several rounds on one thread, and are shown as speed-ups over eager PyTorch.
torch.compile gets the same pieces, and takes minutes for them, so it runs only with `--compile`.
"""

import argparse
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest import mock

import torch
from transformers import AutoModel, AutoModelForCausalLM

import lanewise as lw
from benchmarks.pytorch.__main__ import best_times

MODELS = {
    "MiniLM": (AutoModel, "sentence-transformers/all-MiniLM-L6-v2"),
    "SmolLM2": (AutoModelForCausalLM, "HuggingFaceTB/SmolLM2-135M-Instruct"),
}
PIECES = ("Norm", "Activation", "MLP", "Intermediate", "Output")
"""The ends of the names of the classes whose `forward` is decorated."""


def replacements(model, wrap):
    kinds = {type(m) for m in model.modules() if type(m).__name__.endswith(PIECES)}
    found = [(kind, "forward", wrap(kind.forward)) for kind in kinds]
    module = sys.modules[type(model).__module__]
    if rotary := getattr(module, "apply_rotary_pos_emb", None):
        found.append((module, "apply_rotary_pos_emb", wrap(rotary)))
    return found


@contextmanager
def patched(changes):
    with ExitStack() as stack:
        for change in changes:
            stack.enter_context(mock.patch.object(*change))
        yield


def infer(model, tokens):
    with torch.no_grad():
        return model(tokens)[0]


def generate(model, tokens):
    return model.generate(tokens, min_new_tokens=8, max_new_tokens=8, do_sample=False)


def train(model, tokens):
    model.zero_grad()
    model(tokens)[0].square().mean().backward()
    return next(model.parameters()).grad


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.pytorch.models", None, __doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--compile", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    lw.set_num_threads(1)
    wraps = {"lanewise": lw.kernel} | (
        {"torch.compile": torch.compile} if arguments.compile else {}
    )
    for name in arguments.models:
        loader, path = MODELS[name]
        model = loader.from_pretrained(path, dtype=torch.float32).eval()
        variants = [[], *(replacements(model, wrap) for wrap in wraps.values())]
        tasks = [("8 tokens", infer, 8), ("256 tokens", infer, 256), ("training step", train, 64)]
        tasks += [("generation", generate, 8)] * model.can_generate()
        for title, task, length in tasks:
            tokens = torch.randint(1000, 9000, (1, length), generator=torch.manual_seed(0))

            def run(changes, task=task, model=model, tokens=tokens):
                with patched(changes):
                    return task(model, tokens)

            calls = [partial(run, changes) for changes in variants]
            expected, *found = (call() for call in calls)
            for each in found:
                margin = 1e-3 * float(expected.abs().max()) * expected.is_floating_point()
                torch.testing.assert_close(each, expected, rtol=0, atol=margin)
            eager, *times = best_times(calls, 1.0)
            ratios = (f"{who} {eager / time:.2f}x" for who, time in zip(wraps, times, strict=True))
            print(f"{name:8} {title:14} eager {eager * 1e3:7.1f} ms ", *ratios, flush=True)


if __name__ == "__main__":
    main()
