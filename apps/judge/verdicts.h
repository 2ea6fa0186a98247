#pragma once

#include <map>

#include "apps/doctor/finding.h"
#include "pipeline/transport/protocol/messages.h"

namespace framewire::judge {

using protocol::Rule;

/// What is known of a sender, rule by rule. The first of the worst findings on a rule stands.
class Verdicts {
 public:
  void kept(Rule rule, std::string detail) { note(rule, Grade::ok, std::move(detail)); }
  /// For what a receiver takes, and is seldom meant.
  void doubted(Rule rule, std::string detail) { note(rule, Grade::warning, std::move(detail)); }
  void broken(Rule rule, std::string detail) { note(rule, Grade::failure, std::move(detail)); }

  /// One for each rule. Those of which nothing was seen are unknown.
  std::vector<Finding> findings() const;

 private:
  void note(Rule rule, Grade grade, std::string detail);

  std::map<Rule, std::pair<Grade, std::string>> noted_;
};

/// All that `doctor` has to say of one sender.
struct Judgement {
  std::string peer;
  std::string transport;
  std::uint64_t frames = 0;
  Verdicts verdicts;
  /// What ended the stream early, if that was no broken rule.
  std::optional<std::string> error;

  std::size_t count(Grade grade) const;
};

std::string to_text(const Judgement& judgement);
nlohmann::ordered_json to_json(const Judgement& judgement);

}  // namespace framewire::judge
