"""Fit a two-state hidden Markov model to English text, in log space. It discovers the vowels.

The text is the language reference that ships with Python. A likelihood here is near e^-500 for one
line and e^-100000 in all, far below what a float holds, so every quantity is a logarithm.
"""

import re
from pydoc_data.topics import topics
from typing import NamedTuple

import numpy as np

import lanewise as lw

ALPHABET = " abcdefghijklmnopqrstuvwxyz"


class Model(NamedTuple):
    """Log-probabilities."""

    start: np.ndarray  # [state]
    transition: np.ndarray  # [state, next state]
    emission: np.ndarray  # [state, letter]


def read_lines(lines=256, length=160):
    """Letters as numbers: [position, line]."""
    text = re.sub("[^a-z]+", " ", " ".join(topics.values()).lower())[: lines * length]
    return np.array([ALPHABET.index(letter) for letter in text]).reshape(lines, length).T


def first_guess():
    """Two states that tend to alternate, and that hardly differ."""
    noise = np.random.default_rng(0).normal(0, 0.1, (2, len(ALPHABET)))
    return Model(*map(lw.log_softmax, (np.zeros(2), 1 - np.eye(2), noise)))


@lw.kernel
def step_forward(alpha, transition, seen):
    return lw.logsumexp(alpha[:, None, :] + transition[:, :, None], axis=0) + seen


@lw.kernel
def step_backward(beta, transition, seen):
    return lw.logsumexp(transition[:, :, None] + (seen + beta), axis=1)


@lw.kernel
def expected_transitions(alpha, transition, seen, beta, likelihood):
    """Summed over positions and lines. The four-axis array of terms is never stored."""
    onward = seen + beta - likelihood
    return lw.logsumexp(alpha[:, :, None] + transition[:, :, None] + onward[:, None], axis=(0, 3))


def forward_backward(model, letters):
    """Each line's log-likelihood, and the log-posteriors of states and of summed transitions."""
    seen = model.emission[:, letters].swapaxes(0, 1).copy()  # [position, state, line]
    alpha, beta = np.empty_like(seen), np.full_like(seen, lw.LOG_ONE)
    alpha[0] = model.start[:, None] + seen[0]
    for t in range(1, len(seen)):
        step_forward(alpha[t - 1], model.transition, seen[t], out=alpha[t])
        step_backward(beta[-t], model.transition, seen[-t], out=beta[-t - 1])
    likelihood = lw.logsumexp(alpha[-1], axis=0)
    moves = expected_transitions(alpha[:-1], model.transition, seen[1:], beta[1:], likelihood)
    return likelihood, lw.log_softmax(alpha + beta, axis=1), moves


def improved(model, letters):
    """One step of Baum-Welch, and the log-likelihood before it."""
    likelihood, states, moves = forward_backward(model, letters)
    by_state = states.swapaxes(0, 1)
    emitted = [lw.logsumexp(by_state[:, letters == k], axis=1) for k in range(len(ALPHABET))]
    counts = lw.logsumexp(states[0], axis=1), moves, np.stack(emitted, axis=1)
    return Model(*map(lw.log_softmax, counts)), lw.sum(likelihood)


def main():
    letters, model = read_lines(), first_guess()
    for step in range(101):
        model, likelihood = improved(model, letters)
        if step % 25 == 0:
            print(f"step {step:3}: log-likelihood {likelihood:.1f}")
    likeliest = lw.argmax(model.emission, axis=0)
    for state in range(len(model.start)):
        print(f"state {state}:", repr("".join(np.array(list(ALPHABET))[likeliest == state])))


if __name__ == "__main__":
    main()
