#include "stages/sources/camera/aravis/acquisition.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "pipeline/base/core/limits.h"

namespace framewire::camera {
namespace {

/// Aravis leaves a buffer's ID as it was if the frame's first packet is lost.
constexpr guint64 kNoBlockId = ~guint64{0};

}  // namespace

Acquisition::Acquisition(ArvCamera* camera, Image image, const Ring& ring, std::function<void()> wake)
    : image_(std::move(image)), ring_(ring), wake_(std::move(wake)) {
  const bool is_gige = aravis().arv_camera_is_gv_device(camera) != FALSE;
  // Else privileges would decide how packets are received and counted.
  if (is_gige) aravis().arv_camera_gv_set_stream_options(camera, ARV_GV_STREAM_OPTION_PACKET_SOCKET_DISABLED);
  stream_.reset(checked(aravis().arv_camera_create_stream, camera, nullptr, nullptr));
  if (!stream_) throw InputError("it offers no stream");
  if (is_gige) tune_for_gige(camera);
  for (std::uint32_t slot = 0; slot < ring.slots(); ++slot)
    buffers_.emplace_back(aravis().arv_buffer_new(image_.payload_bytes, ring.slot(slot)));
  captures_.reserve(ring.slots());

  void (*handler)(ArvStream*, Acquisition*) = [](ArvStream*, Acquisition* self) { self->on_buffer(); };
  aravis().g_signal_connect_data(stream_.get(), "new-buffer", reinterpret_cast<GCallback>(handler), this,
                                 nullptr, GConnectFlags{});
  aravis().arv_stream_set_emit_signals(stream_.get(), TRUE);
}

// NOLINTNEXTLINE(bugprone-exception-escape): aravis() throws at its first call only.
Acquisition::~Acquisition() { aravis().arv_stream_set_emit_signals(stream_.get(), FALSE); }

void Acquisition::tune_for_gige(ArvCamera* camera) {
  // Room for a burst while Aravis's thread is not running. The kernel grants at most net.core.rmem_max.
  const auto socket_bytes = static_cast<gint>(std::clamp(2 * image_.payload_bytes, 8 * kMiB, 256 * kMiB));
  aravis().g_object_set(stream_.get(), "socket-buffer", ARV_GV_STREAM_SOCKET_BUFFER_FIXED,
                        "socket-buffer-size", socket_bytes, nullptr);

  constexpr double kHeaderBytes = 36;
  constexpr double kLeaderAndTrailer = 2;
  const double packet_bytes = checked(aravis().arv_camera_gv_get_packet_size, camera);
  refusals_per_frame_ = kLeaderAndTrailer + std::ceil(static_cast<double>(image_.payload_bytes) /
                                                      std::max(packet_bytes - kHeaderBytes, 1.0));
}

void Acquisition::lend(std::uint32_t slot) {
  ArvBuffer* buffer = buffers_[slot].get();
  aravis().arv_buffer_set_frame_id(buffer, kNoBlockId);
  aravis().g_object_ref(buffer);
  aravis().arv_stream_push_buffer(stream_.get(), buffer);
}

// NOLINTNEXTLINE(bugprone-exception-escape): aravis() throws at its first call only.
void Acquisition::on_buffer() noexcept {
  const Owned<ArvBuffer> buffer(aravis().arv_stream_try_pop_buffer(stream_.get()));
  if (!buffer) return;
  guint64 refusals = 0;
  aravis().arv_stream_get_statistics(stream_.get(), nullptr, nullptr, &refusals);
  std::size_t received = 0;
  const auto* data = static_cast<const std::byte*>(aravis().arv_buffer_get_data(buffer.get(), &received));
  const guint64 block_id = aravis().arv_buffer_get_frame_id(buffer.get());
  const bool numbered = block_id != kNoBlockId;
  // Aravis takes a frame that ends early for a good one, and the rest of its slot is an older frame's.
  const bool whole = aravis().arv_buffer_get_status(buffer.get()) == ARV_BUFFER_STATUS_SUCCESS &&
                     received >= ring_.frame_bytes();
  {
    const std::scoped_lock lock(mutex_);
    captures_.push_back(
        {.slot = static_cast<std::uint32_t>((data - ring_.slot(0)) / ring_.stride()),
         .block_id = numbered ? std::optional(block_id) : std::nullopt,
         .complete = numbered && whole,
         .time_ns = static_cast<std::int64_t>(aravis().arv_buffer_get_system_timestamp(buffer.get())),
         .refused_frames = static_cast<double>(refusals - refusals_) / refusals_per_frame_});
    refusals_ = refusals;
  }
  wake_();
}

void Acquisition::collect(std::vector<Capture>& captures) {
  {
    const std::scoped_lock lock(mutex_);
    captures = captures_;
    captures_.clear();
  }
  for (const Capture& capture : captures) {
    if (capture.complete) check_image(buffers_[capture.slot].get());
  }
}

void Acquisition::check_image(ArvBuffer* buffer) const {
  const ArvBufferPayloadType type = aravis().arv_buffer_get_payload_type(buffer);
  if (type != ARV_BUFFER_PAYLOAD_TYPE_IMAGE && type != ARV_BUFFER_PAYLOAD_TYPE_EXTENDED_CHUNK_DATA) {
    throw RunError(fmt::format(
        "the camera sends payloads of type {}, which are not plain images; in 'features', turn off chunks, "
        "compression and multi-part",
        static_cast<int>(type)));
  }
  gint row_padding = 0;
  gint end_padding = 0;
  aravis().arv_buffer_get_image_padding(buffer, &row_padding, &end_padding);
  if (row_padding != 0) {
    throw RunError(fmt::format(
        "the camera pads each row with {} bytes; choose 'columns' that need no padding", row_padding));
  }
  const gint rows = aravis().arv_buffer_get_image_height(buffer);
  const gint columns = aravis().arv_buffer_get_image_width(buffer);
  const ArvPixelFormat pixel_format = aravis().arv_buffer_get_image_pixel_format(buffer);
  if (rows == image_.rows && columns == image_.columns && pixel_format == image_.pixel_format) return;
  throw RunError(
      fmt::format("the camera sent {} x {} pixels of format {:#x}, and was set to {} x {} of {:#x}; in "
                  "'features', turn off "
                  "what changes them from frame to frame",
                  rows, columns, pixel_format, image_.rows, image_.columns, image_.pixel_format));
}

}  // namespace framewire::camera
