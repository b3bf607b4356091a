! What a program on libblas.so.3 needs beyond level 3: complex results, and the BLAS of a new LAPACK.
program on_drop_in
    implicit none
    integer, parameter :: n = 200
    complex(8), external :: zdotu, zdotc
    complex(4), external :: cdotu, cdotc
    complex(8) :: x(2) = [(1, 2), (3, 4)], y(2) = [(5, 6), (7, 8)]
    real(8), save :: a(n, n), b(n), work(64 * n)
    integer :: pivots(n), info, i, j

    if (zdotu(2, x, 1, y, 1) /= (-18, 68) .or. zdotc(2, x, 1, y, 1) /= (70, -8)) stop 1
    if (cdotu(2, cmplx(x), 1, cmplx(y), 1) /= (-18, 68) .or. cdotc(2, cmplx(x), 1, cmplx(y), 1) /= (70, -8)) stop 2

    ! Large enough for the blocked factorisation, which calls dgemmtr from LAPACK 3.12.1 on.
    a = reshape([((1d0 / (1 + abs(i - j)) - merge(4, 0, i == j), i = 1, n), j = 1, n)], [n, n])
    b = [(sum(a(i, :) * [(j, j = 1, n)]), i = 1, n)]
    call dsysv('L', n, 1, a, n, pivots, b, n, work, size(work), info)
    if (info /= 0 .or. .not. all(abs(b - [(i, i = 1, n)]) < 1d-7)) stop 3
end program
