"""Random numbers that depend on seed, replicate, purpose, participant and time, and nothing else.

A stream's key is a hash of the seed, the replicate and the stream's name. Threefry (Salmon and
others, 2011) turns that key and the counter (participant, time) into bits. No generator has a
state, so every policy meets the same luck in any order, on any worker, in a trial of any size.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from jitwin.core.arrays import Array, computed_once, special

Noise = dict[str, Array]


@dataclass(frozen=True)
class Stream:
    """A named source of standard normal numbers, or of uniform ones strictly inside (0, 1).

    The kind "participant" is not random. It gives each one's number, to look them up in a list.
    """

    name: str
    kind: Literal["normal", "uniform", "participant"]
    shape: tuple[int, ...] = ()

    @property
    def blocks(self) -> int:
        return (math.prod(self.shape) + 1) // 2


def key(seed: int, replicate: int, purpose: str) -> Array:
    """The two words that start one stream."""
    digest = hashlib.blake2b(f"{seed}/{replicate}/{purpose}".encode(), digest_size=8).digest()
    return np.frombuffer(digest, "<u4")


Scopes = dict[str, tuple[Stream, ...]]
"""Streams, by what uses them. The same name in two scopes gives other numbers."""


def keys(scopes: Scopes, seed: int, replicate: int) -> dict[str, Array]:
    return {
        scope: np.array([key(seed, replicate, f"{scope}/{stream.name}") for stream in streams])
        for scope, streams in scopes.items()
    }


def by_scope(
    scopes: Scopes, keys: dict[str, Array], wanted: list[str], participant: Array, time: Array
) -> dict[str, Noise]:
    used = [scope for scope in wanted if scopes[scope]]
    joined = jnp.concatenate([keys[scope] for scope in used]) if used else None
    numbers = iter(supply([s for scope in used for s in scopes[scope]], joined, participant, time))
    return {scope: {s.name: next(numbers) for s in scopes[scope]} for scope in wanted}


def even_spread(count: int, shape: tuple[int, ...], kind: str = "normal", seed: int = 0) -> Array:
    """A fixed stand-in for `count` random draws, whose means have far less error.

    It is a Latin hypercube, and the second half mirrors the first.
    """
    rng, half = np.random.default_rng(seed), count // 2
    ranks = rng.permuted(np.tile(np.arange(half), (*shape, 1)), axis=-1)
    shares = np.moveaxis((ranks + 0.5) / count, -1, 0)
    shares = np.where(rng.random(shares.shape) < 0.5, shares, 1 - shares)
    shares = np.concatenate([shares, 1 - shares])
    return np.float32(shares if kind == "uniform" else special(shares).ndtri(shares))


def threefry(key_0: Array, key_1: Array, word_0: Array, word_1: Array) -> tuple[Array, Array]:
    """Threefry-2x32 with 20 rounds, unrolled so that the compiler makes one vector loop of it."""
    keys = (key_0, key_1, key_0 ^ key_1 ^ np.uint32(0x1BD11BDA))
    word_0, word_1 = word_0 + keys[0], word_1 + keys[1]
    for group in range(1, 6):
        for turn in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            word_0 = word_0 + word_1
            word_1 = ((word_1 << turn) | (word_1 >> (32 - turn))) ^ word_0
        word_0 = word_0 + keys[group % 3]
        word_1 = word_1 + keys[(group + 1) % 3] + np.uint32(group)
    return word_0, word_1


def supply(streams: Sequence[Stream], keys: Array, participant: Array, time: Array) -> list[Array]:
    """Each stream's numbers, with the axes of `participant` and `time` and then its own.

    `keys` has a row for each stream.
    """
    if not streams:
        return []
    participant, time = jnp.broadcast_arrays(jnp.uint32(participant), jnp.uint32(time))
    counts = np.array([stream.blocks for stream in streams])
    owner = np.repeat(np.arange(len(streams)), counts)
    first = np.cumsum(counts) - counts

    def per_block(values: Array) -> Array:
        return jnp.uint32(values).reshape(-1, *[1] * time.ndim)

    counter = time * per_block(counts[owner]) + per_block(np.arange(len(owner)) - first[owner])
    words = threefry(per_block(keys[owner, 0]), per_block(keys[owner, 1]), participant, counter)
    words = computed_once(words)
    return [
        jnp.int32(participant)
        if stream.kind == "participant"
        else _numbers(stream, [word[start : start + stream.blocks] for word in words])
        for stream, start in zip(streams, first, strict=True)
    ]


def _numbers(stream: Stream, words: list[Array]) -> Array:
    bits = computed_once(jnp.concatenate(words)[: math.prod(stream.shape)])
    numbers = (jnp.float32(bits >> 9) + 0.5) * 2.0**-23
    if stream.kind == "normal":
        numbers = math.sqrt(2) * jax.lax.erf_inv(2 * numbers - 1)
    return jnp.moveaxis(computed_once(numbers), 0, -1).reshape(*bits.shape[1:], *stream.shape)
