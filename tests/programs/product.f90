! A product against the compiler's own matmul. It is also built with -fdefault-integer-8.
program product
    implicit none
    integer, parameter :: m = 170, n = 150, k = 130
    double precision :: a(k, m), b(k, n), c(m, n), expected(m, n)
    call random_number(a)
    call random_number(b)
    c = 1
    expected = 2 * matmul(transpose(a), b) - c
    call dgemm('Transpose', 'No transpose', m, n, k, 2d0, a, k, b, k, -1d0, c, m)
    if (.not. all(abs(c - expected) < 1d-11)) error stop 'wrong product'
end program
