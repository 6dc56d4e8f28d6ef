! bindings FILE: the same calls through mpif.h (BINDING=1), use mpi (2) or use mpi_f08 (3).
#if BINDING == 3
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status) :: name
#else
#define HANDLE(kind) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#endif

module checks
#if BINDING == 3
  use mpi_f08
#elif BINDING == 2
  use mpi
#endif
  implicit none
#if BINDING == 1
  include 'mpif.h'
#endif
  integer :: calls = 0, last_code
  HANDLE(MPI_File) :: last_file
contains
  subroutine remember(file, code)
    HANDLE(MPI_File) :: file
    integer :: code
    calls = calls + 1
    last_file = file
    last_code = code
  end subroutine

  subroutine check(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (.not. condition) error stop what
  end subroutine
end module

program bindings
  use checks
  implicit none
  integer, parameter :: rows = 64, columns = 48
  integer(MPI_OFFSET_KIND), parameter :: zero = 0, array_bytes = 8 * rows * columns
  character(256) :: path, version
  character(MPI_MAX_ERROR_STRING) :: message
  character(MPI_MAX_DATAREP_STRING) :: representation
  double precision, allocatable, asynchronous :: values(:, :), got(:, :)
  integer :: rank, ranks, ierror, code, class, length, i, height
  integer(MPI_OFFSET_KIND) :: offset
  logical :: on_fcoll, atomic
  HANDLE(MPI_File) :: file
  HANDLE(MPI_Datatype) :: band, etype, file_type
  HANDLE(MPI_Request) :: request
  HANDLE(MPI_Info) :: info
  HANDLE(MPI_Errhandler) :: handler
  STATUS(status)

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  call get_command_argument(1, path)
  height = rows / ranks
  values = reshape([(dble(i * ranks + rank), i = 1, height * columns)], [height, columns])
  got = 0 * values
  call MPI_Type_create_subarray(2, [rows, columns], [height, columns], [rank * height, 0], MPI_ORDER_FORTRAN, &
                                MPI_DOUBLE_PRECISION, band, ierror)
  call MPI_Type_commit(band, ierror)

  call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL, ierror)
  call MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, ierror)
  call MPI_File_set_view(file, zero, MPI_DOUBLE_PRECISION, band, 'native', MPI_INFO_NULL, ierror)
  call MPI_File_write_all(file, values(1, 1), size(values), MPI_DOUBLE_PRECISION, MPI_STATUS_IGNORE, ierror)
  call MPI_File_iwrite_all(file, values(1, 1), size(values), MPI_DOUBLE_PRECISION, request, ierror)
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  call MPI_File_sync(file, ierror)
  call MPI_File_read_at_all(file, zero, got(1, 1), size(got), MPI_DOUBLE_PRECISION, status, ierror)
  call MPI_Get_count(status, MPI_DOUBLE_PRECISION, length, ierror)
  call check(length == size(got) .and. all(got == values), 'the array came back changed')
  call MPI_File_get_view(file, offset, etype, file_type, representation, ierror)
  call check(etype == MPI_DOUBLE_PRECISION .and. representation == 'native', 'the view came back changed')
  call MPI_Type_free(file_type, ierror)
  call MPI_File_set_view(file, 2 * array_bytes, MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION, 'native', MPI_INFO_NULL, ierror)
  call MPI_File_write_ordered(file, values(1, 1), rank + 1, MPI_DOUBLE_PRECISION, status, ierror)
  call MPI_File_get_atomicity(file, atomic, ierror)
  call check(.not. atomic, 'the file starts in atomic mode')

  ! The hosts' own handlers do not all get a Fortran handle, so this part is for fcoll alone.
  call MPI_File_get_info(file, info, ierror)
  call MPI_Info_get(info, 'fcoll_version', len(version), version, on_fcoll, ierror)
  call MPI_Info_free(info, ierror)
  if (on_fcoll) then
    call MPI_File_create_errhandler(remember, handler, ierror)
    call MPI_File_set_errhandler(file, handler, ierror)
    call MPI_Errhandler_free(handler, ierror)
    call MPI_File_seek(file, zero - 1, MPI_SEEK_SET, code)
    call check(calls == 1 .and. last_file == file .and. last_code == code, 'the handler was not called rightly')
    call MPI_Error_class(code, class, ierror)
    call MPI_Error_string(code, message, length, ierror)
    call check(class == MPI_ERR_ARG .and. index(message, 'negative') > 0, trim(message))
  end if
  call MPI_File_close(file, ierror)
  call check(file == MPI_FILE_NULL, 'the closed handle is not null')
  call MPI_Type_free(band, ierror)
  call MPI_Finalize(ierror)
end program
