#include "tests/model/roce_node.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "pipeline/engine/step/recording_sink.h"
#include "stages/builtin_steps.h"
#include "stages/sources/roce/unloader.h"

namespace framewire::model {
namespace {

class Keeper final : public Recorder {
 public:
  Keeper(RoceNode& node, Device& device) : node_(node), stream_(device.make_stream()) {}

  void record(const FrameStamp& frame, const std::byte* data) override {
    if (node_.setup.before_keeping) node_.setup.before_keeping(frame.id);
    std::vector<std::byte> bytes(node_.setup.frame_bytes);
    stream_->copy(bytes.data(), data, bytes.size());
    stream_->synchronize();
    EXPECT_TRUE(node_.frames.emplace(frame.id, std::move(bytes)).second)
        << "ID " << frame.id << " came twice";
    ++node_.kept;
  }
  void commit() override {}
  void close(Status /*stream_status*/) override {}

 private:
  RoceNode& node_;
  std::unique_ptr<Stream> stream_;
};

class Keep final : public SinkType {
 public:
  explicit Keep(RoceNode& node) : node_(node) {}

  std::string name() const override { return "keep"; }
  std::string summary() const override { return "Keeps frames for the test."; }
  std::vector<Key> keys() const override { return {}; }
  SinkNeeds needs(const StepConfig& /*config*/) const override { return {.reads_gpu_memory = true}; }
  std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& /*stream*/, const Ring& /*ring*/,
                             const StepContext& context) const override {
    return make_recording_sink(config.name, std::make_unique<Keeper>(node_, context.device), context.control);
  }

 private:
  RoceNode& node_;
};

/// The product's own, watched. A fake GPU runs no kernels, so there it is the host's, on what they would
/// find.
class WatchedUnloader final : public roce::Unloader {
 public:
  WatchedUnloader(RoceNode& node, const roce::Layout& layout, std::uint64_t mark)
      : node_(node), layout_(layout), inner_(roce::make_host_unloader(layout, mark)) {
    if constexpr (FRAMEWIRE_WITH_CUDA != 0) {
      if (node.setup.gpu != nullptr && node.setup.fake == nullptr)
        inner_ = roce::make_cuda_unloader(layout, mark, *node.setup.gpu);
    }
  }

  roce::Findings unload(std::byte* slot, std::byte* copy) override {
    if (node_.setup.before_copy) node_.setup.before_copy(copies_++);
    const roce::Findings found = node_.setup.within_copy && node_.setup.gpu == nullptr
                                     ? unload_torn(slot, copy)
                                     : inner_->unload(seen(slot), seen(copy));
    ++node_.visits;
    return found;
  }
  void set_marks(std::byte* slot) override {
    inner_->set_marks(seen(slot));
    ++node_.visits;
  }
  bool has_all_marks(std::byte* slot) override { return inner_->has_all_marks(seen(slot)); }

 private:
  /// Reads the trailer and the first bytes from before the sender strikes, and the rest from after. The new
  /// marks wipe out what it wrote.
  roce::Findings unload_torn(std::byte* slot, std::byte* copy) {
    std::vector<std::byte> torn(slot, slot + layout_.used_bytes());
    const std::size_t read = node_.setup.within_copy();
    std::copy(slot + read, slot + layout_.frame_bytes, torn.data() + read);
    roce::Findings found = inner_->unload(torn.data(), copy);
    found.trailer_changed =
        !std::ranges::equal(found.trailer, std::span(slot + layout_.trailer.offset, layout_.trailer.bytes));
    inner_->set_marks(slot);
    return found;
  }

  std::byte* seen(std::byte* address) const {
    return node_.setup.fake != nullptr ? node_.setup.fake->contents_at(address, 1) : address;
  }

  RoceNode& node_;
  roce::Layout layout_;
  std::unique_ptr<roce::Unloader> inner_;
  std::uint64_t copies_ = 0;
};

std::uint32_t reference_crc(std::span<const std::byte> bytes) {
  static const auto table = [] {
    std::array<std::uint32_t, 256> entries{};
    for (std::uint32_t byte = 0; byte < entries.size(); ++byte) {
      entries[byte] = byte;
      for (int bit = 0; bit < 8; ++bit)
        entries[byte] = entries[byte] >> 1 ^ (entries[byte] & 1) * 0xedb88320U;
    }
    return entries;
  }();
  std::uint32_t crc = ~0U;
  for (const std::byte byte : bytes) crc = crc >> 8 ^ table[(crc ^ static_cast<std::uint32_t>(byte)) & 255];
  return ~crc;
}

}  // namespace

void await(const std::function<bool()>& condition) {
  for (const TimePoint deadline = Clock::now() + std::chrono::seconds(60); !condition();) {
    ASSERT_LT(Clock::now(), deadline) << "gave up waiting";
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

std::vector<std::byte> noise_frame(std::uint64_t serial, std::size_t bytes) {
  std::mt19937_64 random(serial);
  std::vector<std::byte> frame(round_up(bytes, 8));
  for (std::size_t at = 0; at < bytes; at += 8) {
    const std::uint64_t word = random();
    std::memcpy(frame.data() + at, &word, sizeof word);
  }
  frame.resize(bytes);
  return frame;
}

RoceNode::RoceNode(Setup given) : setup(std::move(given)), registry_(builtin_steps()) {
  registry_.add(std::make_unique<Keep>(*this));
  config_ = parse_config(
      fmt::format(
          "device: {}\ndispatch: {}\npipeline:\n  - {{type: roce, address: 127.0.0.1, peer: 127.0.0.1, "
          "peer_qpn: 7, mtu: 1024, dtype: u8, shape: [{}], {}}}\n{}",
          setup.gpu != nullptr ? "cuda" : "cpu", setup.dispatch, setup.frame_bytes, setup.keys, setup.steps),
      "roce.yaml", registry_);
  const auto make_watched = [this](const roce::Layout& layout, std::uint64_t mark) {
    return std::make_unique<WatchedUnloader>(*this, layout, mark);
  };
  if (setup.watched)
    process_.scope().put(roce::kUnloaderFactory, std::make_shared<roce::UnloaderFactory>(make_watched));
  thread_ = std::jthread([this] {
    report_ = run_stream(config_, control_, {.device = setup.gpu, .process = &process_});
    ended_ = true;
  });
  await([this] { return !(target_ = board_.snapshot().targets["roce"]).empty() || ended_; });
  first_visits_ = visits;
}

void RoceNode::await_visits(std::uint64_t count) const {
  await([&] { return visits >= first_visits_ + count || ended_; });
}

void RoceNode::await_frames(std::uint64_t count) const {
  await([&] { return kept >= count || ended_; });
}

const Report& RoceNode::finish() {
  await([this] { return has_ended(); });
  return stop();
}

const Report& RoceNode::stop() {
  control_.stop();
  if (thread_.joinable()) thread_.join();
  return report_;
}

std::vector<std::byte> Firmware::next_bytes() const {
  std::vector<std::byte> bytes = noise_frame(serial, node_.setup.frame_bytes);
  const std::array<std::uint32_t, 4> trailer{static_cast<std::uint16_t>(count), reference_crc(bytes),
                                             static_cast<std::uint32_t>(bytes.size()), 0};
  const auto as_bytes = std::as_bytes(std::span(trailer));
  bytes.insert(bytes.end(), as_bytes.begin(), as_bytes.end());
  return bytes;
}

WireFate Firmware::transmit(WireMessage message) {
  message.qp_number = static_cast<std::uint32_t>(node_.target("qpn"));
  WireFate fate = WireFate::dropped;
  await([&] {
    fate = nic_.receive(message);
    refusals += fate == WireFate::not_ready ? 1 : 0;
    return fate != WireFate::not_ready;
  });
  return fate;
}

void Firmware::write(const Loss& loss) {
  const std::vector<std::byte> bytes = next_bytes();
  const std::size_t frame_bytes = node_.setup.frame_bytes;
  const std::uint64_t slot = turn % node_.target("slots");
  const auto put = [&](std::size_t offset, std::size_t length, std::optional<std::uint32_t> immediate) {
    transmit({.payload = std::span(bytes).subspan(offset, length),
              .address = node_.target("base") + slot * node_.target("stride") + offset,
              .rkey = static_cast<std::uint32_t>(node_.target("rkey")),
              .immediate = immediate});
  };
  for (std::size_t offset = 0; offset < frame_bytes; offset += kPacketBytes) {
    if (loss.packets.contains(offset / kPacketBytes)) continue;
    const std::size_t end = std::min(offset + kPacketBytes, frame_bytes);
    const bool is_cut = loss.gap.first > offset && loss.gap.end() < end;
    put(offset, (is_cut ? loss.gap.first : end) - offset, {});
    if (is_cut) put(loss.gap.end(), end - loss.gap.end(), {});
  }
  if (!loss.trailer) put(frame_bytes, kTrailerBytes, {});
  if (!loss.notice) put(0, 0, static_cast<std::uint32_t>(names_slots ? count << 8 | slot : count));
  skip(1);
}

void Firmware::write_whole(std::uint64_t frames) {
  for (; frames > 0; --frames) write({});
}

void Firmware::skip(std::uint64_t frames) {
  serial += frames;
  count += frames;
  turn += frames;
}

void Firmware::send(std::size_t message_bytes, bool with_immediate, std::optional<std::size_t> lost_packet) {
  const std::vector<std::byte> bytes = next_bytes();
  for (std::size_t offset = 0; offset < bytes.size(); offset += message_bytes) {
    transmit({.payload = std::span(bytes).subspan(offset, std::min(message_bytes, bytes.size() - offset)),
              .immediate = with_immediate ? std::optional(static_cast<std::uint32_t>(count)) : std::nullopt,
              .lost_packet = lost_packet});
  }
  skip(1);
}

}  // namespace framewire::model
