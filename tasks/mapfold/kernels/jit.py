"""The decorators that compile kernels, and the LLVM intrinsics that Numba lacks."""

import logging
from collections.abc import Callable
from functools import cache
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import xxhash
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]

to_signed = cast(Callable[[Any], int], np.int64)
"""Kernels compute with signed integers, and index with unsigned ones to skip Numba's negative index check."""

PADDING = 64
"""Extra bytes after a buffer's contents, so that a kernel may load or store a word or vector at its last byte."""

_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first call and cache the machine code on disk. The kernel releases the GIL."""
    # Numba names its cache files after the function, and checks only the function's own source file for changes.
    function.__qualname__ += f"_{_hash_dependencies(function)}"
    kernel = numba.njit(nogil=True, error_model="numpy")(function)
    kernel._cache = _KernelCache(function)
    return cast(Function, kernel)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Loads machine code without first initializing the compiler, which would add 0.1 s to every process."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


def _hash_dependencies(function: Any) -> str:
    """Hash what a kernel can call or read: the shared kernels, its own package, and its module's integer constants."""
    constants = [(name, value) for name, value in function.__globals__.items() if type(value) is int]
    directories = Path(__file__).parent, Path(function.__code__.co_filename).parent
    return xxhash.xxh3_64_hexdigest(repr([constants, *map(_hash_sources, directories)]).encode())


@cache
def _hash_sources(directory: Path) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in sorted(directory.glob("*.py"))))


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for inlining into the kernels that call it."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


def allocate_padded(size: int) -> Array:
    """Return a buffer of `size` bytes plus padding. Allocate outside kernels, because NumPy requests huge pages."""
    buffer = np.empty(size + PADDING, np.uint8)
    buffer[size:] = 0
    return buffer


def _emit_address(
    context: Any, builder: Any, signature: Any, arguments: Any, width: Any, array_argument: int = 0
) -> Any:
    """Return the address of `width` items at `array[index]`, bounds-checked if Numba's bounds checks are enabled.

    `array` is `arguments[array_argument]`, and `index` is the next argument.
    """
    array = context.make_array(signature.args[array_argument])(context, builder, arguments[array_argument])
    index = context.cast(builder, arguments[array_argument + 1], signature.args[array_argument + 1], types.intp)
    if context.enable_boundscheck:
        end = builder.add(index, _WORD(width) if isinstance(width, int) else width)
        for checked_index in (index, builder.sub(end, _WORD(1))):
            cgutils.do_boundscheck(context, builder, checked_index, array.nitems)
    return builder.gep(array.data, [index])


def _define_intrinsic(return_type: Any, *parameter_names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that converts an LLVM code generator to an intrinsic with `parameter_names`."""

    def wrap_generator(generate_code: Callable[..., Any]) -> Callable[..., Any]:
        def resolve_types(typing_context: Any, *argument_types: Any) -> Any:
            return return_type(*argument_types), generate_code

        parameters = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in ("typing_context", *parameter_names)]
        vars(resolve_types)["__signature__"] = Signature(parameters)
        return cast(Callable[..., Any], intrinsic(resolve_types))

    return wrap_generator


@_define_intrinsic(types.uint64, "data", "offset")
def load_word(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Load 8 bytes at `data[offset]` as a little-endian integer."""
    address = _emit_address(context, builder, signature, arguments, 8)
    return builder.load(builder.bitcast(address, _WORD.as_pointer()), align=1)


@_define_intrinsic(types.void, "data", "offset", "word")
def store_word(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    address = _emit_address(context, builder, signature, arguments, 8)
    word = context.cast(builder, arguments[2], signature.args[2], types.uint64)
    builder.store(word, builder.bitcast(address, _WORD.as_pointer()), align=1)


@_define_intrinsic(types.void, "source", "start", "target", "offset", "length")
def copy_bytes(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Copy `length` bytes from `source[start]` to `target[offset]`."""
    length = context.cast(builder, arguments[4], signature.args[4], types.intp)
    with builder.if_then(builder.icmp_signed(">", length, length.type(0)), likely=True):
        source = _emit_address(context, builder, signature, arguments, length)
        target = _emit_address(context, builder, signature, arguments, length, array_argument=2)
        cgutils.raw_memcpy(builder, target, source, length, 1)


def _emit_vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return vectors of 64 bytes: those at `data[offset]`, and each further argument repeated."""
    vector_type = ir.VectorType(_BYTE, 64)
    address = _emit_address(context, builder, signature, arguments, 64)
    vectors = [builder.load(builder.bitcast(address, vector_type.as_pointer()), align=1)]
    for value, value_type in zip(arguments[2:], signature.args[2:], strict=True):
        byte = context.cast(builder, value, value_type, types.uint8)
        vector = builder.insert_element(vector_type(None), byte, _INT(0))
        vectors.append(builder.shuffle_vector(vector, vector, ir.VectorType(_INT, 64)(None)))
    return vectors


@_define_intrinsic(types.uint64, "data", "offset", "byte")
def find_bytes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return a 64-bit mask in which bit `i` is set if `data[offset + i]` equals `byte`."""
    return builder.bitcast(builder.icmp_unsigned("==", *_emit_vectors(context, builder, signature, arguments)), _WORD)


@_define_intrinsic(types.uint64, "data", "offset", "low", "high")
def find_byte_range(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return a 64-bit mask in which bit `i` is set if `low <= data[offset + i] <= high`."""
    loaded, low, high = _emit_vectors(context, builder, signature, arguments)
    return builder.bitcast(builder.icmp_unsigned("<=", builder.sub(loaded, low), builder.sub(high, low)), _WORD)


@_define_intrinsic(types.int64, "word")
def count_trailing_zeros(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if `word` is 0."""
    return builder.cttz(arguments[0], cgutils.false_bit)


@_define_intrinsic(types.int64, "word")
def count_bits(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.ctpop(arguments[0])


@_define_intrinsic(types.void, "array", "index")
def prefetch_item(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Prefetch `array[index]` into the CPU cache."""
    address = builder.bitcast(_emit_address(context, builder, signature, arguments, 1), _BYTE.as_pointer())
    function_type = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    prefetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(prefetch, [address, *map(_INT, (0, 3, 1))])  # read access, maximum locality, data cache


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Logs the first compilation, which explains a slow first run."""

    has_logged = False

    def on_start(self, compilation: Any) -> None:
        if not self.has_logged and compilation.data["dispatcher"].py_func.__module__.startswith("mapfold"):
            self.has_logged = True
            logging.getLogger("mapfold").info("Compiling kernels for this machine. Later runs skip this.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
