// Debian's HDF5 archive is compiled for programs, and takes these two variables to be in the same file as
// itself. The linker's --wrap points it at these copies, so that the library too can have an HDF5 of its own,
// which no h5py in the same process shares filters with.
#include <cstdio>

// NOLINTBEGIN(readability-identifier-naming): the linker's names.
extern "C" {
extern std::FILE* __real_stdout;
extern std::FILE* __real_stderr;
[[gnu::visibility("hidden")]] std::FILE* __wrap_stdout = __real_stdout;
[[gnu::visibility("hidden")]] std::FILE* __wrap_stderr = __real_stderr;
}
// NOLINTEND(readability-identifier-naming)
