"""The cuBLAS routines that gramsweep calls, on column-major matrices. Scalars are host addresses."""

import ctypes

import numpy as np
from scipy import linalg

CUBLAS_OP_N, CUBLAS_OP_T = "N", "T"
CUBLAS_FILL_MODE_UPPER, CUBLAS_SIDE_LEFT, CUBLAS_DIAG_NON_UNIT = "upper", "left", "non-unit"
CUBLAS_COMPUTE_32I = CUBLAS_GEMM_DEFAULT = None


def _scalar(address, kind=ctypes.c_double):
    return kind.from_address(address).value


def _operand(pointer, turn, rows, columns, stride):
    return pointer.matrix(columns, rows, stride).T if turn == "T" else pointer.matrix(rows, columns, stride)


def dsyrk(handle, fill, turn, n, k, alpha, A, lda, beta, C, ldc):
    A, C = _operand(A, turn, n, k, lda), C.matrix(n, n, ldc)
    with np.errstate(all="ignore"):
        C[np.triu_indices(n)] = (_scalar(alpha) * A @ A.T + _scalar(beta) * C)[np.triu_indices(n)]


def dtrsm(handle, side, fill, turn, diagonal, m, n, alpha, A, lda, B, ldb):
    B = B.matrix(m, n, ldb)
    B[:] = _scalar(alpha) * linalg.solve_triangular(A.matrix(m, m, lda), B, trans=turn)


def dgemv(handle, turn, m, n, alpha, A, lda, x, incx, beta, y, incy):
    assert (m, incx, incy, _scalar(beta)) == (n, 1, 1, 0)
    y.matrix(m, 1, m)[:] = _scalar(alpha) * (_operand(A, turn, m, n, lda) @ x.matrix(n, 1, n))


def gemmEx(handle, turn_a, turn_b, m, n, k, alpha, A, type_a, lda, B, type_b, ldb, beta, C, type_c, ldc, *_):
    assert m % 16 == n % 16 == k % 16 == 0  # as the integer tensor cores need
    assert _scalar(alpha, ctypes.c_int32) == _scalar(beta, ctypes.c_int32) == 1
    product = _operand(A, turn_a, m, k, lda).astype("f4") @ _operand(B, turn_b, k, n, ldb).astype("f4")
    C.matrix(m, n, ldc)[:] += product.astype(np.int32)
