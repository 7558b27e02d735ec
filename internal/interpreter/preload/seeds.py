"""Finds what a fork would repeat that must differ in each child."""

from __future__ import annotations

import gc
import os
import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

Step = Callable[[], object]

WORDS = 624  # Of a Mersenne Twister's state.


def renewal() -> Callable[[], None]:
    """Returns what each child must call. It is for when all has been imported."""
    objects = gc.get_objects()
    steps = [
        *of_python(objects),
        *of_numpy(objects),
        *of_openssl(),
        *of_multiprocessing(),
    ]

    def renew() -> None:
        for step in steps:
            step()

    renew()  # The first call is the slow one.
    return renew


def instances(objects: list[Any], kind: type) -> list[Any]:
    # isinstance would wake a lazy proxy.
    return [o for o in objects if issubclass(type(o), kind)]


def of_python(objects: list[Any]) -> list[Step]:
    # Python itself reseeds the module's own generator at a fork.
    own = vars(random)["_inst"]
    return [o.seed for o in instances(objects, random.Random) if o is not own]


def of_numpy(objects: list[Any]) -> list[Step]:
    module = sys.modules.get("numpy.random")
    if module is None:
        return []

    def seed_own() -> None:
        # numpy's own ways to seed it would have each child copy a hundred more pages.
        key = memoryview(os.urandom(4 * WORDS)).cast("I")
        own.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": WORDS}}

    def seed(bits: Any) -> None:
        bits.__init__()  # Its seed sequence too, from which it spawns others.

    for legacy in instances(objects, module.RandomState):
        # It draws normal numbers in pairs, and may hold the second.
        legacy.set_state(legacy.get_state(legacy=False) | {"has_gauss": 0})
    own = module.mtrand._rand._bit_generator
    others = [o for o in instances(objects, module.BitGenerator) if o is not own]
    if type(own) is not module.MT19937:
        return [partial(seed, bits) for bits in (own, *others)]
    module.seed()  # Which leaves it no seed sequence.
    return [seed_own, *(partial(seed, bits) for bits in others)]


def of_openssl() -> list[Step]:
    try:
        import _ssl
    except ImportError:
        return []
    return [lambda: _ssl.RAND_add(os.urandom(48), 48.0)]


def of_multiprocessing() -> list[Step]:
    module = sys.modules.get("multiprocessing.process")
    if module is None:
        return []
    return [lambda: setattr(module.current_process(), "authkey", os.urandom(32))]
