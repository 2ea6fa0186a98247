// How a TCP sender cuts its frames.
#include "pipeline/transport/link/tcp/chunks.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <thread>

#include "pipeline/transport/link/tcp/socket.h"

namespace framewire {
namespace {

/// The lengths of the chunks of the last of `frames`, which all wait at once.
std::vector<std::uint32_t> chunks_of_last(std::size_t connections, const std::vector<std::uint32_t>& frames) {
  std::array<int, 2> fds{};
  EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, fds.data()), 0);
  const UniqueFd near(fds[0]);
  const UniqueFd far(fds[1]);
  const std::vector<std::byte> data(std::ranges::max(frames));
  ChunkSender sender(connections);
  for (const std::uint32_t length : frames) sender.add({.length = length}, data.data());
  const std::jthread sending([&] {
    for (std::size_t sent = 0; sent < frames.size();) sent += sender.send_next(near.get()) ? 1 : 0;
  });
  std::vector<std::uint32_t> lengths;
  std::vector<std::byte> received(data.size());
  for (const std::uint32_t length : frames) {
    lengths.clear();
    for (std::uint32_t at = 0; at < length; at += lengths.back()) {
      ChunkHeader chunk;
      receive_all(far.get(), writable_bytes_of(chunk));
      EXPECT_EQ(chunk.offset, at);
      EXPECT_EQ(at % kChecksumBlockBytes, 0);
      receive_all(far.get(), std::span(received).first(chunk.length));
      lengths.push_back(chunk.length);
    }
  }
  return lengths;
}

TEST(TcpChunks, ALoneFrameIsSharedEvenlyByItsOwnLength) {
  for (const std::size_t connections : {4, 8}) {
    const auto lengths = chunks_of_last(connections, {7'300'001});
    EXPECT_EQ(lengths.size(), connections);
    EXPECT_LE(std::ranges::max(lengths) - std::ranges::min(lengths), connections * kChecksumBlockBytes);
  }
}

TEST(TcpChunks, ASmallFrameIsNotCutAndABacklogIsCutLess) {
  EXPECT_EQ(chunks_of_last(8, {500'000}).size(), 1);
  EXPECT_EQ(chunks_of_last(4, {6 * kMiB, 4 * kMiB}), std::vector<std::uint32_t>(2, 2 * kMiB));
}

}  // namespace
}  // namespace framewire
