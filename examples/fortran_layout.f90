! Fix a field u(row, column, mu, site) to Landau gauge, through iso_c_binding.
!
!     gfortran fortran_layout.f90 $(gaugefix config --libs) -o fortran_layout
!     ./fortran_layout FILE
!
! With MPI, set use_mpi to 1, comm to the communicator (comm%mpi_val in mpi_f08), and coordinates.

module gaugefix
  use, intrinsic :: iso_c_binding
  implicit none

  ! gaugefix.h describes all of these.
  integer(c_int), parameter :: gaugefix_ok = 0, gaugefix_bad_field = 1, gaugefix_bad_argument = 2, &
    gaugefix_not_converged = 3, gaugefix_unavailable = 4, gaugefix_internal_error = 5
  integer(c_int), parameter :: gaugefix_lexicographic = 0, gaugefix_even_odd = 1

  type, bind(c) :: gaugefix_lattice
    integer(c_size_t) :: size = 0
    integer(c_int) :: extents(4) = 0, colours = 0
    integer(c_int) :: use_mpi = 0, comm = 0, coordinates(4) = 0, reserved = 0
  end type

  type, bind(c) :: gaugefix_layout
    integer(c_size_t) :: size = 0
    integer(c_int) :: precision = 0, order = 0
    integer(c_intptr_t) :: site_stride = 0, direction_stride = 0
    integer(c_intptr_t) :: row_stride = 0, column_stride = 0, parity_stride = 0
  end type

  type, bind(c) :: gaugefix_result
    integer(c_size_t) :: size = 0
    real(c_double) :: theta = 0, functional = 0
    integer(c_int) :: iterations = 0, converged = 0
  end type

  interface
    integer(c_int) function gaugefix_create(plan, lattice, layout, gauge, options) bind(c)
      import
      type(c_ptr), intent(out) :: plan
      type(gaugefix_lattice), intent(in) :: lattice
      type(gaugefix_layout), intent(in) :: layout
      character(kind=c_char), intent(in) :: gauge(*), options(*)
    end function

    integer(c_int) function gaugefix_fix(plan, links, result) bind(c)
      import
      type(c_ptr), value :: plan, links
      type(gaugefix_result), intent(inout) :: result
    end function

    integer(c_int) function gaugefix_fix_directions(plan, links, result) bind(c)
      import
      type(c_ptr), value :: plan
      type(c_ptr), intent(in) :: links(*)
      type(gaugefix_result), intent(inout) :: result
    end function

    integer(c_int) function gaugefix_get_transform(plan, g, layout) bind(c)
      import
      type(c_ptr), value :: plan, g
      type(gaugefix_layout), intent(in) :: layout
    end function

    integer(c_int) function gaugefix_destroy(plan) bind(c)
      import
      type(c_ptr), value :: plan
    end function

    type(c_ptr) function gaugefix_message() bind(c)
      import
    end function

    type(c_ptr) function gaugefix_warnings() bind(c)
      import
    end function

    integer(c_size_t) function c_length(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  ! The characters of gaugefix_message() or gaugefix_warnings().
  function gaugefix_text(text) result(characters)
    type(c_ptr), intent(in) :: text
    character(kind=c_char), pointer :: characters(:)
    call c_f_pointer(text, characters, [c_length(text)])
  end function
end module

program fortran_layout
  use gaugefix
  implicit none
  integer, parameter :: sites = 6 * 4 * 4 * 8
  complex(c_double_complex), target :: u(3, 3, 4, sites), g(3, 3, sites)
  type(gaugefix_lattice) :: lattice
  type(gaugefix_layout) :: links, transform
  type(gaugefix_result) :: result
  type(c_ptr) :: plan
  integer :: file
  character(4096) :: path

  call get_command_argument(1, path)  ! a file of raw links, to which the output is added
  open(newunit=file, file=path, access="stream", status="old")
  read(file) u

  lattice = gaugefix_lattice(size=c_sizeof(lattice), extents=[6, 4, 4, 8])
  links = gaugefix_layout(size=c_sizeof(links), precision=64, row_stride=16, column_stride=3 * 16, &
                          direction_stride=9 * 16, site_stride=4 * 9 * 16)
  transform = links
  transform%site_stride = 9 * 16
  result%size = c_sizeof(result)

  call check(gaugefix_create(plan, lattice, links, "landau" // c_null_char, &
                             "tolerance=1e-14" // c_null_char))
  call check(gaugefix_fix(plan, c_loc(u), result))
  call check(gaugefix_get_transform(plan, c_loc(g), transform))
  call check(gaugefix_destroy(plan))
  print *, "theta", result%theta, "F", result%functional, "iterations", result%iterations
  write(file) u, g

contains

  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (c_length(gaugefix_warnings()) > 0) print *, "warning: ", gaugefix_text(gaugefix_warnings())
    if (status == gaugefix_ok) return
    print *, gaugefix_text(gaugefix_message())
    error stop
  end subroutine
end program
