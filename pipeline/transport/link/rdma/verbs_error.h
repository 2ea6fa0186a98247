#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <string>

namespace framewire::rdma {

/// "`operation` failed", with the error in words and its likely causes.
std::string describe_error(const char* operation, int error);
/// For a caller that knows the cause better.
std::string describe_error(const char* operation, int error, const char* likely_cause);
/// The same for a failed completion, with its status and vendor code.
std::string describe_completion(const char* operation, const ibv_wc& completion);
/// The same for an rdma_cm event that is not the one hoped for.
std::string describe_event(rdma_cm_event_type type, int status);

[[noreturn]] void throw_verbs_error(const char* operation, int error);

// The libraries have three ways of reporting an error, and one check for all would miss some.

/// For calls that return the error's number.
inline void check_returned_error(int result, const char* operation) {
  if (result != 0) throw_verbs_error(operation, result < 0 ? errno : result);
}

/// For calls that return -1 and set errno.
inline void check_errno(int result, const char* operation) {
  if (result != 0) throw_verbs_error(operation, errno);
}

/// For calls that return null and set errno.
template <class Object>
Object* check_created(Object* object, const char* operation) {
  if (object == nullptr) throw_verbs_error(operation, errno);
  return object;
}

}  // namespace framewire::rdma
