"""The cuSOLVER routine that gramsweep calls."""

from scipy.linalg import lapack


def dpotrf_bufferSize(handle, fill, n, A, lda):
    return 1


def dpotrf(handle, fill, n, A, lda, work, size, info):
    A = A.matrix(n, n, lda)
    A[:], info.matrix(1, 1, 1)[:] = lapack.dpotrf(A, clean=False)
