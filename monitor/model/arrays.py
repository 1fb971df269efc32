"""Array types, and the numba adapter: the only module that uses numba's private API."""

import zlib
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.uint8]
Records = NDArray[Any]  # A structured array.

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would compile NaN checks away.
NAN_SAFE_FASTMATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def copy_records(table: Records) -> Records:
    """Return `table.copy()`. numpy copies bytes far faster than records."""
    data = np.frombuffer(np.ascontiguousarray(table), np.uint8)
    return np.ndarray(table.shape, table.dtype, data.copy())


def concatenate_records(tables: Sequence[Records]) -> Records:
    """Return `np.concatenate(tables)`, also by way of bytes. The tables must be contiguous."""
    return np.concatenate([table.view(np.uint8) for table in tables]).view(tables[0].dtype)


def kernel(function: Function) -> Function:
    """Compile `function`, and cache the machine code on disk."""
    import numba

    # numba invalidates its cache only when the function's own file changes. Cache files are
    # named after __qualname__, so the digest extends that to the files that it depends on.
    function.__qualname__ += f".{_compute_source_digest(function.__module__.split('.')[1])}"
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=NAN_SAFE_FASTMATH)
    dispatcher: Any = compiler(function)
    dispatcher._cache.load_overload = partial(_load_cached_code, dispatcher._cache)
    return cast(Function, dispatcher)


def _load_cached_code(code_cache: Any, signature: Any, context: Any) -> Any:
    """numba would first import its whole compiler, which cached code does not need."""
    from numba.core.runtime import rtsys

    rtsys.initialize(context)
    with code_cache._guard_against_spurious_io_errors():
        return code_cache._load_overload(signature, context)


def jitable(function: Function, *, inline: bool = False) -> Function:
    """Make `function` callable from its package's kernels, with no allocation or refcounting."""
    from numba.extending import register_jitable

    options = {"error_model": "numpy", "fastmath": {"contract"}, "forceinline": inline}
    return cast(Function, register_jitable(_nrt=False, **options)(function))


def inlined(function: Function) -> Function:
    """Like `jitable`, but always inline the function."""
    return jitable(function, inline=True)


def unroll_calls(function: Callable[..., None], count: int) -> Callable[[Any], None]:
    """Return a kernel function that calls `function(index, arguments)` for `count` indexes.

    `function` must be `inlined`. Each call is then compiled for its own constant index.
    """
    from numba import types
    from numba.extending import intrinsic

    def type_calls(typing: Any, arguments: Any) -> Any:
        callee = typing.resolve_value_type(function)
        signature = typing.resolve_function_type(callee, (types.intp, arguments), {})

        def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
            for index in range(count):
                constant = context.get_constant(types.intp, index)
                context.get_function(callee, signature)(builder, (constant, *values))

        return types.void(arguments), emit

    return cast(Callable[[Any], None], intrinsic(type_calls))


def emit_element_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the address of `array[index]` in an intrinsic whose first arguments are those two."""
    from numba.core import cgutils

    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = cgutils.unpack_tuple(builder, arguments[1])
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


@cache
def _compute_source_digest(package: str) -> str:
    """Hash the source of `package` and of `model`, which is all that its kernels depend on."""
    model = Path(__file__).parent
    files = sorted([*model.glob("*.py"), *(model.parent / package).rglob("*.py")])
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in files)):08x}"
