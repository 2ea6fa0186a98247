#include "pipeline/transport/link/address.h"

#include <gtest/gtest.h>

#include "framewire/error.h"

namespace framewire {
namespace {

TEST(Address, RoundTrips) {
  for (const char* text : {"rdma://127.0.0.1:7471", "tcp://[::1]:1", "shm://a b", "localhost:65535"}) {
    EXPECT_EQ(to_string(Address::parse(text)), text);
  }
  for (const char* text :
       {"", "tcp://host", "tcp://:1", "host:0", "host:65536", "::1:5", "shm://", "udp://host:1"}) {
    EXPECT_THROW(Address::parse(text), InputError) << text;
  }
}

}  // namespace
}  // namespace framewire
