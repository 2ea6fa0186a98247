// How a sender tells that an address which does not answer is one of a receiver that does.
#pragma once

#include "pipeline/transport/link/link.h"

namespace framewire {

/// Where a listener can be reached: by number, with a wildcard spelt out, and with spaces between. Those
/// on loopback are left out unless the `peer` who asks is on it.
std::string own_addresses(const LinkOptions& options, const std::string& peer);

/// Whether `address` is in such a list. It may ask a name server.
bool is_among(const Address& address, const std::string& addresses);

}  // namespace framewire
