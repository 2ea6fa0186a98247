#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "framewire/step_report.h"
#include "pipeline/base/core/clock.h"

namespace framewire {

/// A running stream's figures are published no more often than this.
inline constexpr std::chrono::milliseconds kStatusInterval(50);

/// What steps have that outlives one stream. Only the thread that sets streams up may call keep().
class ProcessScope {
 public:
  /// Whether more streams are to come.
  bool serving = false;
  /// Set if anyone watches. Pollers call it with a network step's name, `link` and `busy_s` so far.
  std::function<void(const StepReport&)> on_link_status;

  /// The object of that name from an earlier stream, or else a new one.
  template <class T, class... Arguments>
  std::shared_ptr<T> keep(const std::string& name, Arguments&&... arguments) {
    if (auto kept = find<T>(name)) return kept;
    auto made = std::make_shared<T>(std::forward<Arguments>(arguments)...);
    if (serving) kept_.emplace(name, made);
    return made;
  }

  /// For whoever runs the streams, to give a step something of its own.
  void put(const std::string& name, std::shared_ptr<void> object) { kept_[name] = std::move(object); }

  template <class T>
  std::shared_ptr<T> find(const std::string& name) const {
    const auto kept = kept_.find(name);
    return kept == kept_.end() ? nullptr : std::static_pointer_cast<T>(kept->second);
  }

 private:
  std::map<std::string, std::shared_ptr<void>> kept_;
};

}  // namespace framewire
