"""Numba, set up once for every kernel.

Numba's cache notices changes to a kernel's own file only. After editing an `inline` function that another file uses,
touch that file too.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np

_P = ParamSpec("_P")
_R = TypeVar("_R")

# Casts within kernels. An unsigned index spares the check for a negative one, which stops loops from vectorising.
unsigned = cast(Callable[[Any], int], np.uint64)
signed = cast(Callable[[Any], int], np.int64)


def kernel(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile on first use, release the GIL, and keep the machine code if any cache folder can be written."""
    return _cached(function)


def lean_kernel(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A kernel that allocates nothing, and so need not count references to its arrays in its inner loops."""
    return _cached(function, _nrt=False)


def _cached(function: Callable[_P, _R], **options: bool) -> Callable[_P, _R]:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Callable[_P, _R], compiled)


def inline(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A piece of a kernel, merged into its callers."""
    return cast(Callable[_P, _R], numba.njit(error_model="numpy", forceinline=True, _nrt=False)(function))
