#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "pipeline/transport/link/link.h"

namespace framewire::trials {

/// Who may take part in trials: --token-file and --allow, which mean what a link's keys do.
class Access {
 public:
  Access() = default;
  /// Either may be empty. Throws an InputError.
  Access(const std::filesystem::path& token_file, const std::vector<std::string>& allow);

  /// With the same token, for the addresses in `allow`.
  Access only_from(const std::vector<std::string>& allow) const { return {token_file_, allow}; }
  /// Empty if there is none.
  const std::filesystem::path& token_file() const { return token_file_; }
  LinkOptions options_at(const Address& address) const;
  /// Throws an InputError if listening at `address` would let strangers in, or lack the trials' ports.
  void check_listening_at(const Address& address) const;
  /// Overrides that give it to the step named `step`, whatever that had.
  std::vector<std::string> overrides(const std::string& step) const;

 private:
  std::filesystem::path token_file_;
  std::vector<std::string> allow_;
  LinkOptions options_;
};

}  // namespace framewire::trials
