#include "pipeline/transport/link/tcp/chunks.h"

#include <fmt/core.h>

#include "pipeline/transport/link/tcp/socket.h"

namespace framewire {
namespace {

/// Large enough that system calls do not show.
constexpr std::uint32_t kChunkBytes = 2 * kMiB;
/// A smaller chunk is sent sooner than another connection's thread is woken for it.
constexpr std::uint32_t kLeastChunkBytes = 512 * kKiB;
/// What is summed here has to stay in one core's cache, beside the socket's copy of it.
constexpr std::uint32_t kSummedBytes = 512 * kKiB;

/// Calls `move` on piece after piece, and sums each just afterwards: the copy has brought it into the cache.
template <class Byte, class Move>
std::uint64_t move_and_sum(ChunkSums sums, Byte* frame, const ChunkHeader& chunk, Move move) {
  const bool sums_here = sums == ChunkSums::taken_here;
  const std::size_t most = sums_here ? kSummedBytes : kChunkBytes;
  const std::size_t end = std::size_t{chunk.offset} + chunk.length;
  std::uint64_t sum = 0;
  for (std::size_t at = chunk.offset; at < end; at += most) {
    const std::span piece(frame + at, std::min(most, end - at));
    move(piece);
    if (sums_here) sum += checksum_of_part(ChecksumKind::xxh3, piece, at);
  }
  return sum;
}

}  // namespace

/// Equal chunks, and small enough that each connection has a part of what is to be sent.
std::uint32_t ChunkSender::chunk_bytes_for(std::size_t length) const {
  const std::size_t most = std::clamp<std::size_t>(round_up(unsent_bytes_, connections_) / connections_,
                                                   kLeastChunkBytes, kChunkBytes);
  const std::size_t chunks = std::max<std::size_t>(round_up(length, most) / most, 1);
  return static_cast<std::uint32_t>(round_up(round_up(length, chunks) / chunks, kChecksumBlockBytes));
}

void ChunkSender::add(const protocol::FrameHeader& header, const std::byte* data) {
  {
    const std::scoped_lock lock(mutex_);
    unsent_bytes_ += header.length;
    frames_.push_back({header, data, chunk_bytes_for(header.length), TraceRange("send", header.id)});
    busy_.begin();
  }
  work_.notify_one();
}

bool ChunkSender::send_next(int fd) {
  std::unique_lock lock(mutex_);
  work_.wait(lock, [this] { return closed_ || handed_out_ < frames_.size(); });
  if (closed_) throw LinkLost("the link was closed");
  // A deque keeps this in place until collect() removes it, which waits for our chunk.
  Frame& frame = frames_[handed_out_];
  const ChunkHeader chunk{frame.header, frame.handed_out,
                          std::min(frame.chunk_bytes, frame.header.length - frame.handed_out)};
  frame.handed_out += chunk.length;
  if (frame.handed_out == frame.header.length) ++handed_out_;
  const bool more_work = handed_out_ < frames_.size();
  lock.unlock();
  if (more_work) work_.notify_one();

  const bool has_sum = sums_ != ChunkSums::none;
  send_all(fd, bytes_of(chunk), /*more_follows=*/true);
  const std::uint64_t sum =
      move_and_sum(sums_, frame.data, chunk, [&](auto piece) { send_all(fd, piece, has_sum); });
  if (has_sum) send_all(fd, bytes_of(sum));

  lock.lock();
  frame.sent += chunk.length;
  unsent_bytes_ -= chunk.length;
  if (frame.sent < frame.header.length) return false;
  busy_.end();
  return true;
}

void ChunkSender::collect(std::vector<std::uint64_t>& written) {
  const std::scoped_lock lock(mutex_);
  while (!frames_.empty() && frames_.front().sent == frames_.front().header.length) {
    written.push_back(frames_.front().header.credit);
    frames_.pop_front();
    --handed_out_;
  }
}

void ChunkSender::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  work_.notify_all();
}

double ChunkSender::busy_seconds() const {
  const std::scoped_lock lock(mutex_);
  return busy_.seconds();
}

void ChunkReceiver::open(std::uint64_t epoch, const protocol::Credit& credit, std::byte* slot) {
  const std::scoped_lock lock(mutex_);
  frames_.push_back({{.epoch = epoch, .credit = credit.number, .length = credit.length}, slot});
}

void ChunkReceiver::close(std::uint64_t credit) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t index = frames_.empty() ? 0 : credit - frames_.front().header.credit;
  if (index >= frames_.size()) return;
  if (!frames_[index].claimed.empty())
    throw protocol::Violation(protocol::Rule::credits, "it returned a credit that it has used");
  frames_[index].returned = true;
}

ChunkReceiver::Frame& ChunkReceiver::claim(const ChunkHeader& chunk) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t index = frames_.empty() ? 0 : chunk.frame.credit - frames_.front().header.credit;
  if (index >= frames_.size() || chunk.frame.epoch != frames_[index].header.epoch ||
      frames_[index].returned) {
    throw protocol::Violation(protocol::Rule::credits,
                              fmt::format("a chunk names credit {}, which is not open", chunk.frame.credit));
  }
  Frame& frame = frames_[index];
  const Range range{chunk.offset, chunk.length};
  if (chunk.frame.length > frame.header.length || range.count == 0 || range.end() > chunk.frame.length ||
      frame.claimed.overlaps(range)) {
    throw protocol::Violation(
        protocol::Rule::header,
        fmt::format("a chunk of {} bytes at {}, of a frame of {}, does not fit what is "
                    "missing from a frame of {} bytes",
                    chunk.length, chunk.offset, chunk.frame.length, frame.header.length));
  }
  if (sums_ != ChunkSums::none && chunk.offset % kChecksumBlockBytes != 0)
    throw protocol::Violation(protocol::Rule::checksums,
                              "with checksums of kind 2, a chunk must begin at a multiple of 4,096 bytes");
  if (frame.claimed.empty()) {
    frame.header = chunk.frame;
    frame.trace = TraceRange("receive", chunk.frame.id);
    busy_.begin();
  } else if (frame.header != chunk.frame) {
    throw protocol::Violation(protocol::Rule::header, "two chunks of one frame have different headers");
  }
  frame.claimed.insert(range);
  return frame;
}

bool ChunkReceiver::receive_next(int fd) {
  ChunkHeader chunk;
  receive_all(fd, writable_bytes_of(chunk));
  Frame& frame = claim(chunk);
  const std::uint64_t ours =
      move_and_sum(sums_, frame.slot, chunk, [&](auto piece) { receive_all(fd, piece, &progressed_); });
  std::uint64_t theirs = 0;
  if (sums_ != ChunkSums::none) receive_all(fd, writable_bytes_of(theirs));

  const std::scoped_lock lock(mutex_);
  frame.sum += theirs - ours;
  frame.received += chunk.length;
  if (frame.received < frame.header.length) return false;
  newest_landed_ = std::max(newest_landed_.value_or(0), frame.header.credit);
  busy_.end();
  return true;
}

void ChunkReceiver::collect(LinkEvents& events) {
  events.movement = progressed_.exchange(false) ? Movement::some : Movement::none;
  const std::scoped_lock lock(mutex_);
  events.newest_landed = std::exchange(newest_landed_, std::nullopt);
  for (; !frames_.empty(); frames_.pop_front()) {
    const Frame& oldest = frames_.front();
    if (oldest.returned) continue;
    if (oldest.received < oldest.header.length) return;
    events.arrived.emplace_back(oldest.header).checksum += oldest.sum;
  }
}

double ChunkReceiver::busy_seconds() const {
  const std::scoped_lock lock(mutex_);
  return busy_.seconds();
}

}  // namespace framewire
