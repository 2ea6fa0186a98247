#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/step/step_type.h"

namespace framewire {

struct Plan;

/// Rewrites a plan so that fewer passes do the same work.
using FusionRule = std::function<void(Plan&)>;

/// The steps that a config may name. It must outlive every config that is read with it.
class Registry {
 public:
  void add(std::unique_ptr<StepType> type);
  void add(FusionRule rule) { rules_.push_back(std::move(rule)); }

  const StepType* find(const std::string& name) const;
  std::vector<std::string> names() const;
  const std::vector<std::shared_ptr<const StepType>>& types() const { return types_; }
  const std::vector<FusionRule>& fusion_rules() const { return rules_; }

 private:
  std::vector<std::shared_ptr<const StepType>> types_;
  std::vector<FusionRule> rules_;
};

}  // namespace framewire
