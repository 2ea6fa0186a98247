#pragma once

#include "pipeline/transport/link/connecting.h"

namespace framewire {

inline constexpr std::uint16_t kMaxTcpConnections = 64;

/// How many connections carry frames when neither end says.
std::uint16_t default_tcp_connections();

/// Follows the greeting on a frame connection, to show that it belongs to the link that was given `nonce`.
protocol::TokenBytes proof_of_belonging(const protocol::Token& token, const protocol::TokenBytes& nonce,
                                        const Greeting& greeting);

std::unique_ptr<Listener> listen_tcp(const LinkOptions& options);
std::unique_ptr<Link> dial_tcp(const LinkOptions& options, const ConnectTimer& timer);
bool tcp_port_is_open(const LinkOptions& options, const ConnectTimer& timer);

/// One non-blocking connection to the address. Throws Unreachable.
UniqueFd connect_tcp(const LinkOptions& options, const ConnectTimer& timer);
/// A non-blocking socket that listens on the address.
UniqueFd bind_tcp(const LinkOptions& options);

}  // namespace framewire
