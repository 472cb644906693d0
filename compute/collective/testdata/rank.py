"""Rank 2 of TestGPUWithCuPy: rank.py LIBRARY ID."""

import array
import ctypes
import sys

ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)  # the same NCCL as the Go ranks

import cupy
import numpy
from cupy.cuda import nccl

meeting = bytes.fromhex(sys.argv[2])
try:
    comm = nccl.NcclCommunicator(3, meeting, 2)
except TypeError:  # before CuPy 14
    comm = nccl.NcclCommunicator(3, tuple(array.array("b", meeting)), 2)

steps = numpy.arange(1000, dtype=numpy.float32)
mine, total = cupy.asarray(3 * steps), cupy.empty(1000, numpy.float32)
comm.allReduce(mine.data.ptr, total.data.ptr, 1000, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, 0)
assert (total.get() == 6 * steps).all()
comm.broadcast(mine.data.ptr, mine.data.ptr, 1000, nccl.NCCL_FLOAT32, 2, 0)

src, dst = cupy.asarray(numpy.array([20, 21, 22], numpy.int32)), cupy.empty(3, numpy.int32)
nccl.groupStart()
for peer in range(3):
    comm.send(src.data.ptr + 4 * peer, 1, nccl.NCCL_INT32, peer, 0)
    comm.recv(dst.data.ptr + 4 * peer, 1, nccl.NCCL_INT32, peer, 0)
nccl.groupEnd()
assert dst.get().tolist() == [2, 12, 22]
comm.destroy()
print("CuPy", cupy.__version__, "with NCCL", nccl.get_version(), "got the right values")
