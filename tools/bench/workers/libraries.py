"""The operations of math.go in CuPy and PyTorch, for peers.py. Each function returns one to call."""

FFT_LENGTH = 4096
OPERAND_BITS = 0x3C003C00


def in_cupy(name, size):
    import cupy

    def operand(dtype, *shape):
        array = cupy.empty(shape, dtype)
        array.view(cupy.uint32).fill(OPERAND_BITS)
        return array

    if name.startswith("math-matmul"):
        c, a, b = (operand(cupy.float16 if name.endswith("half") else cupy.float32, size, size) for _ in range(3))
        b = b.T
        return lambda: cupy.dot(a, b, out=c)
    if name == "math-matvec":
        y, a, x = operand(cupy.float32, size), operand(cupy.float32, size, size), operand(cupy.float32, size)
        return lambda: cupy.dot(a, x, out=y)
    if name == "math-fft":
        x = operand(cupy.complex64, size // 8 // FFT_LENGTH, FFT_LENGTH)
        return lambda: cupy.fft.fft(x)
    state = cupy.random.RandomState(1, cupy.cuda.curand.CURAND_RNG_PSEUDO_PHILOX4_32_10)
    draw = {"math-uniform": state.random_sample, "math-normal": state.standard_normal}[name]
    return lambda: draw(size // 4, dtype=cupy.float32)


def in_pytorch(name, size):
    import torch

    def operand(dtype, *shape):
        tensor = torch.empty(shape, dtype=dtype, device="cuda")
        tensor.view(torch.int32).fill_(OPERAND_BITS)
        return tensor

    if name.startswith("math-matmul"):
        c, a, b = (operand(torch.float16 if name.endswith("half") else torch.float32, size, size) for _ in range(3))
        b = b.T
        return lambda: torch.mm(a, b, out=c)
    if name == "math-matvec":
        y, a, x = operand(torch.float32, size), operand(torch.float32, size, size), operand(torch.float32, size)
        return lambda: torch.mv(a, x, out=y)
    if name == "math-fft":
        x = operand(torch.complex64, size // 8 // FFT_LENGTH, FFT_LENGTH)
        return lambda: torch.fft.fft(x)
    out = operand(torch.float32, size // 4)
    return {"math-uniform": out.uniform_, "math-normal": out.normal_}[name]
