"""All randomness derives from a run's seed, a stream's name and an index."""

import zlib

import numpy as np


def derive_seed(seed: int, stream: str, index: int = 0) -> int:
    """A 63-bit seed that depends on nothing drawn before it, so a resumed run draws the same."""
    sequence = np.random.SeedSequence([seed, zlib.crc32(stream.encode()), index])
    return int(sequence.generate_state(1, np.uint64)[0] >> np.uint64(1))


def generator(seed: int, stream: str, index: int = 0) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, stream, index))
