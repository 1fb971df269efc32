"""Bit counts for kernels, as single instructions."""

from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.extending import intrinsic


def _build_bit_counter(instruction: str) -> Callable[[Any], int]:
    """Wrap LLVM's `ctlz` or `cttz` on 64 bits. Both return 64 for zero."""

    def count_zero_bits(typing_context: Any, word: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            is_zero_undefined = context.get_constant(types.boolean, False)
            return getattr(builder, instruction)(arguments[0], is_zero_undefined)

        return types.int64(word if word == types.uint64 else types.int64), generate_code

    return cast(Callable[[Any], int], intrinsic(count_zero_bits))


count_leading_zeros, count_trailing_zeros = map(_build_bit_counter, ("ctlz", "cttz"))
