"""The CuPy or PyTorch worker, as its argument says. worker.go describes the protocol,
and algo.go and math.go the operations."""

import sys
import time

import libraries

TOP_ROWS, TOP_K = 256, 100


def make_keys(i, pattern):
    """Returns the keys and the flags for i, the indices as 64-bit integers."""
    x = i
    for _ in range(3):
        x = (x ^ x >> 16) * 0x45D9F3B & 0xFFFFFFFF
    keys = {"": lambda: x, "sorted": lambda: i, "constant": lambda: i * 0 + 0x12345678, "few": lambda: (x & 15) * 0x11111111}
    return keys[pattern](), x >> 31 != 0


def cupy_side():
    import cupy

    def prepare(name, pattern, size):
        if name.startswith("math-"):
            return libraries.in_cupy(name, size)
        wide, flags = make_keys(cupy.arange(size // 4, dtype=cupy.int64), pattern)
        keys = wide.astype(cupy.uint32)
        return {
            "algo-sum": lambda: keys.sum(dtype=cupy.uint32),
            "algo-inclusive-sum": lambda: keys.cumsum(dtype=cupy.uint32),
            "algo-select": lambda: keys[flags],
            "algo-sort": lambda: cupy.sort(keys),
        }[name]

    return "CuPy " + cupy.__version__, prepare, cupy.cuda.Device().synchronize


def pytorch_side():
    import torch

    def prepare(name, pattern, size):
        if name.startswith("math-"):
            return libraries.in_pytorch(name, size)
        wide, flags = make_keys(torch.arange(size // 4, device="cuda"), pattern)
        if name == "algo-top-k":
            scores = wide.float().view(TOP_ROWS, -1)
            return lambda: torch.topk(scores, TOP_K)
        keys = wide.int()  # PyTorch has few operations on uint32
        return {
            "algo-sum": lambda: keys.sum(dtype=torch.int32),
            "algo-inclusive-sum": lambda: keys.cumsum(0, dtype=torch.int32),
            "algo-select": lambda: keys.masked_select(flags),
            "algo-sort": lambda: keys.sort(),
        }[name]

    return "PyTorch " + torch.__version__, prepare, torch.cuda.synchronize


def reply(word, text):
    print(word, " ".join(str(text).split()), flush=True)


def main():
    try:
        description, prepare, synchronize = {"CuPy": cupy_side, "PyTorch": pytorch_side}[sys.argv[1]]()
        synchronize()
    except Exception as failure:
        return reply("error", repr(failure))
    reply("ok", description)

    def batch(calls):
        for _ in range(calls):
            call()

    prepared = None
    for line in sys.stdin:
        kind, size, n, drain = line.split()
        try:
            if prepared != (kind, size):
                name, _, pattern = kind.partition(":")
                call, prepared = prepare(name, pattern, int(size)), (kind, size)
            batch(int(n) // 2)
            synchronize()
            start = time.perf_counter_ns()
            batch(int(n))
            if int(drain):
                synchronize()
            elapsed = time.perf_counter_ns() - start
            synchronize()
            reply("ok", f"{elapsed} 0")
        except Exception as failure:
            reply("error", repr(failure))


main()
