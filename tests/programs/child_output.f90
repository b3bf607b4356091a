! After an offloaded product, a forked child writes a file and stops. Its runtime flushes that in an exit handler.
program child_output
  use iso_c_binding
  implicit none
  interface
    integer(c_int) function fork() bind(c); import; end function
    integer(c_int) function wait(status) bind(c); import; integer(c_int) :: status; end function
  end interface
  real(8) :: a(100, 100), c(100, 100)
  integer :: child, status
  a = 1
  call dgemm('n', 'n', 100, 100, 100, 1d0, a, 100, a, 100, 0d0, c, 100)
  if (fork() == 0) then
    open (10, file='child.txt')
    write (10, '(i0)') nint(c(1, 1))
    stop
  end if
  child = wait(status)
end program
