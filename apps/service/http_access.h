// Who may ask the HTTP side.
#pragma once

#include <optional>
#include <string>

#include "pipeline/transport/link/address.h"
#include "pipeline/transport/protocol/token.h"

namespace httplib {
struct Request;
struct Response;
}  // namespace httplib

namespace framewire {

/// What a path gives away, and so what a request for it must show.
enum class Exposure : std::uint8_t {
  /// A word on health, for probes, which have no token and name the host as they like.
  probe,
  /// The same in every copy of the program. It has to load before the page can ask for the token.
  page_file,
  data,
};

class HttpAccess {
 public:
  /// Takes --http and --http-token-file, which may be empty. Throws an InputError.
  HttpAccess(const std::string& address, const std::string& token_file);

  const Address& address() const { return address_; }
  /// If not, `response` says why.
  bool admits(const httplib::Request& request, Exposure exposure, httplib::Response& response) const;

 private:
  Address address_;
  std::optional<protocol::Token> token_;
};

}  // namespace framewire
