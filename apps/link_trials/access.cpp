#include "apps/link_trials/access.h"

#include <fmt/core.h>

#include "apps/link_trials/channel.h"
#include "pipeline/base/core/text.h"
#include "pipeline/transport/link/connecting.h"

namespace framewire::trials {

Access::Access(const std::filesystem::path& token_file, const std::vector<std::string>& allow)
    : allow_(allow) {
  for (const std::string& range : allow) options_.allow.push_back(AddressRange::parse(range));
  if (token_file.empty()) return;
  options_.token = protocol::Token::from_file(token_file);
  if (!std::filesystem::is_regular_file(token_file))
    throw InputError("--token-file is read for each trial, so it cannot be a pipe; save the token to a file");
  token_file_ = std::filesystem::absolute(token_file);
}

LinkOptions Access::options_at(const Address& address) const {
  LinkOptions options = options_;
  options.address = address;
  return options;
}

void Access::check_listening_at(const Address& address) const {
  static_cast<void>(link_addresses(address));
  if (!is_open_to_strangers(options_at(address))) return;
  throw InputError(
      fmt::format("anyone who can reach {} could run trials here; give both sides --token-file, or name the "
                  "peer with --allow, where 0.0.0.0/0 is anyone",
                  to_string(address)));
}

std::vector<std::string> Access::overrides(const std::string& step) const {
  return {step + ".token_file=" + token_file_.string(),
          step + ".allow=" + (allow_.empty() ? "" : "['" + join(allow_, "', '") + "']")};
}

}  // namespace framewire::trials
