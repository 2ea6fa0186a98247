#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace framewire {

/// This program again, with other arguments and no standard output. It never outlives its owner.
class ChildProcess {
 public:
  explicit ChildProcess(std::vector<std::string> arguments);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  /// Its exit status, or -1 if a signal ended it.
  int wait();

 private:
  pid_t pid_ = -1;
};

}  // namespace framewire
