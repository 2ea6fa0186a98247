#include "apps/service/http_access.h"

#include <httplib.h>

#include <fstream>

#include "apps/service/http_status.h"
#include "pipeline/base/core/error.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "pipeline/transport/link/socket_address.h"

namespace framewire {
namespace {

using protocol::Token;

Address http_address(const std::string& text) try {
  Address address = Address::parse(text);
  if (address.scheme == Scheme::automatic) return address;
  throw InputError("it has a scheme");
} catch (const InputError&) {
  throw InputError(fmt::format("--http takes HOST:PORT, such as 127.0.0.1:9471, not '{}'", text));
}

/// A token that no header can carry would lock everyone out. The library reads '%' as an escape.
void check_fits_a_header(const std::string& token_file) {
  // A pipe can be read only once.
  if (!std::filesystem::is_regular_file(token_file)) return;
  std::ifstream file(token_file, std::ios::binary);
  std::string word;
  file >> word;
  const bool plain = std::ranges::all_of(word, [](char c) { return c > ' ' && c <= '~' && c != '%'; });
  if (plain && !(file >> word)) return;
  throw InputError(
      "a bearer token is one word of ASCII with no '%'; make one with 'head -c 32 /dev/urandom | base64 > "
      "FILE'");
}

std::optional<Token> bearer_token_in(const std::string& token_file) try {
  if (token_file.empty()) return std::nullopt;
  const Token token = Token::from_file(token_file);
  check_fits_a_header(token_file);
  return token;
} catch (const InputError& error) {
  throw InputError(fmt::format("--http-token-file: {}", error.what()));
}

/// A name that is not loopback's may be one that a web site has pointed at this host.
bool host_is_loopback(const httplib::Request& request) try {
  if (request.get_header_value_count("Host") != 1) return false;
  const std::string host = request.get_header_value("Host");
  const bool has_port = host.find(':') != std::string::npos && !host.ends_with(']');
  const Address address = Address::parse(has_port ? host : host + ":80");
  return address.scheme == Scheme::automatic && names_loopback(address.host);
} catch (const InputError&) {
  return false;
}

bool origin_matches_host(const httplib::Request& request) {
  const std::string host = lowercase(request.get_header_value("Host"));
  const auto [first, end] = request.headers.equal_range("Origin");
  return std::all_of(first, end, [&](const auto& header) {
    const std::string origin = lowercase(header.second);
    // The second is behind a proxy that adds TLS.
    return origin == "http://" + host || origin == "https://" + host;
  });
}

bool bears(const httplib::Request& request, const Token& token) try {
  constexpr std::string_view kScheme = "bearer ";
  const std::string header = request.get_header_value("Authorization");
  if (!lowercase(header).starts_with(kScheme)) return false;
  // Digests are compared, so the time tells neither the token's bytes nor its length.
  return Token::same(Token(header.substr(kScheme.size())).prove({}), token.prove({}));
} catch (const InputError&) {
  return false;
}

}  // namespace

HttpAccess::HttpAccess(const std::string& address, const std::string& token_file)
    : address_(http_address(address)), token_(bearer_token_in(token_file)) {
  if (token_ || stays_on_loopback(address_)) return;
  throw InputError(fmt::format(
      "anyone who can reach {} could see the frames; give --http-token-file, or --http 127.0.0.1:{}",
      to_string(address_), address_.port));
}

bool HttpAccess::admits(const httplib::Request& request, Exposure exposure,
                        httplib::Response& response) const {
  const auto refuse = [&](int status, const std::string& why) {
    response.status = status;
    response.set_content(why + "\n", "text/plain");
    return false;
  };
  if (!origin_matches_host(request))
    return refuse(kHttpForbidden, "Origin does not match Host; a proxy must pass Host on unchanged");
  if (exposure == Exposure::probe) return true;
  if (!token_) {
    return host_is_loopback(request) ||
           refuse(kHttpForbidden,
                  "Host must be localhost or a loopback address, unless there is an --http-token-file");
  }
  if (exposure == Exposure::page_file || bears(request, *token_)) return true;
  if (request.has_header("Authorization"))
    log::sparingly(
        fmt::format("--http: turned away a request from {}: its token is wrong", request.remote_addr));
  response.set_header("WWW-Authenticate", "Bearer realm=\"framewire\"");
  return refuse(kHttpUnauthorized, "send 'Authorization: Bearer TOKEN', with the token in --http-token-file");
}

}  // namespace framewire
