// The package's half of the `python` step.
#pragma once

#include "apps/python/binding.h"
#include "stages/python/python_host.h"

namespace framewire::python {

/// A frame's input or output, for as long as one call of the function lasts.
class StepLoan final : public Loan {
 public:
  explicit StepLoan(const PythonFunction::Place& place)
      : Loan(place.ring, place.slot), lent_(place.ring.get()) {}

  std::byte* data() const { return memory(); }
  void fill_from(const void* source) const { ring().copy_in(slot_.value(), source); }
  /// Returns when the work that the function has queued on it is done.
  void await_work();

 private:
  LentRing* lent_;
};

void fill_output(const std::shared_ptr<StepLoan>& output, void* source);
void await_work(const std::shared_ptr<StepLoan>& loan);

const PythonHost& step_host();

}  // namespace framewire::python
