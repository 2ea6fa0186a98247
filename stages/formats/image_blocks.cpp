#include "stages/formats/image_blocks.h"

#include <fmt/core.h>

#include <algorithm>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/fetch.h"

namespace framewire {
namespace {

class ImageBlockReader final : public ArrayReader {
 public:
  ImageBlockReader(InputFile file, const std::function<std::optional<ImageBlock>(const InputFile&)>& next)
      : file_(std::move(file)) {
    try {
      while (auto block = next(file_)) add(std::move(*block));
    } catch (const InputError& error) {
      if (blocks_.empty()) throw;
      shortfall = error.what();
    }
    if (blocks_.empty()) throw_bad_file(file_.path(), "holds no frames");
    const FrameFormat& format = blocks_.front().format;
    dtype = format.dtype;
    shape = {ends_.back() / format.bytes(), format.rows(), format.columns()};
    granule_bytes = size_of(dtype);
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    while (!bytes.empty()) {
      const auto index = static_cast<std::size_t>(std::ranges::upper_bound(ends_, offset) - ends_.begin());
      const auto part = bytes.first(std::min<std::uint64_t>(bytes.size(), ends_[index] - offset));
      read_from(index, offset - (ends_[index] - blocks_[index].bytes()), part);
      if (blocks_[index].big_endian) swap_byte_order(part, dtype);
      offset += part.size();
      bytes = bytes.subspan(part.size());
    }
  }

  bool locate(Range bytes, Fetch& fetch) override {
    for (std::uint64_t at = bytes.first; at < bytes.end();) {
      const auto index = static_cast<std::size_t>(std::ranges::upper_bound(ends_, at) - ends_.begin());
      const ImageBlock& block = blocks_[index];
      const std::uint64_t count = std::min(bytes.end(), ends_[index]) - at;
      const auto swapped = block.big_endian ? std::optional(dtype) : std::nullopt;
      if (!block.decode) {
        fetch.add_stored(file_, {block.offset + at - (ends_[index] - block.bytes()), count}, swapped);
      } else if (count == block.bytes()) {
        Fetch stored;
        stored.add_stored(file_, {block.offset, block.stored_bytes});
        fetch.add_converted(std::move(stored), count,
                            [undo = block.decode, count, swapped](auto from, std::byte* to) {
                              if (!undo(from, {to, count})) throw InputError("damaged pixel data");
                              if (swapped) swap_byte_order({to, count}, *swapped);
                            });
      } else {
        return false;
      }
      at += count;
    }
    return true;
  }

 private:
  void add(ImageBlock block) {
    check_size(block);
    if (!blocks_.empty() && block.format != blocks_.front().format) {
      const FrameFormat& first = blocks_.front().format;
      throw_bad_file(
          file_.path(),
          fmt::format("has frames that differ: frame 1 is {} and frame {} is {}; save them apart",
                      to_string(first), ends_.back() / first.bytes() + 1, to_string(block.format)));
    }
    const std::uint64_t offset = block.offset;
    const std::uint64_t needed = block.decode ? block.stored_bytes : block.bytes();
    if (needed > file_.rest(offset))
      block.images = block.decode ? 0 : file_.rest(offset) / block.format.bytes();
    if (block.images > 0) {
      ends_.push_back((ends_.empty() ? 0 : ends_.back()) + block.bytes());
      blocks_.push_back(std::move(block));
    }
    file_.require(offset, needed);
  }

  void check_size(const ImageBlock& block) const {
    // More than deflate can achieve.
    constexpr std::uint64_t kBestRatio = 1100;
    try {
      block.format.validate();
    } catch (const InputError& error) {
      throw_bad_file(file_.path(), fmt::format("cannot be read: {}", error.what()));
    }
    if (block.images == 0 || (block.decode && (block.bytes() / kBestRatio > block.stored_bytes ||
                                               block.stored_bytes / 16 > block.bytes() + kKiB))) {
      throw_bad_file(file_.path(),
                     fmt::format("has a damaged header: {} bytes cannot be {} frames of {}; export it again",
                                 block.stored_bytes, block.images, to_string(block.format)));
    }
    if (block.decode && block.bytes() > kMaxFrameBytes) {
      throw_bad_file(file_.path(), fmt::format("has over {} compressed in one piece; save its frames apart",
                                               human_bytes(kMaxFrameBytes)));
    }
  }

  void read_from(std::size_t index, std::uint64_t within, std::span<std::byte> part) {
    const ImageBlock& block = blocks_[index];
    if (!block.decode) return file_.read(block.offset + within, part);
    if (part.size() == block.bytes()) return decode(block, part);
    if (decoded_index_ != index) {
      decoded_index_.reset();
      decoded_.resize(block.bytes());
      decode(block, decoded_);
      decoded_index_ = index;
    }
    std::ranges::copy(std::span(decoded_).subspan(within, part.size()), part.begin());
  }

  void decode(const ImageBlock& block, std::span<std::byte> pixels) {
    stored_.resize(block.stored_bytes);
    file_.read(block.offset, stored_);
    if (!block.decode(stored_, pixels))
      throw_bad_file(file_.path(), "has damaged pixel data; copy or export it again");
  }

  InputFile file_;
  std::vector<ImageBlock> blocks_;
  /// Where each block ends in the array.
  std::vector<std::uint64_t> ends_;
  std::vector<std::byte> stored_;
  /// A block that is read in parts.
  std::vector<std::byte> decoded_;
  std::optional<std::size_t> decoded_index_;
};

}  // namespace

void HeaderFields::set(std::string_view name, std::string_view value) {
  values_[lowercase(trimmed(name))] = lowercase(trimmed(value));
}

bool HeaderFields::has(std::string_view name) const { return values_.contains(lowercase(name)); }

std::string HeaderFields::text(std::string_view name) const {
  return has(name) ? values_.at(lowercase(name)) : "";
}

std::uint64_t HeaderFields::count(std::string_view name, std::optional<std::uint64_t> by_default) const {
  if (by_default && !has(name)) return *by_default;
  const auto number = parse_integer(text(name));
  if (!number || *number < 0)
    throw_bad_file(file_, fmt::format("has a header with no valid {}; export it again", name));
  return static_cast<std::uint64_t>(*number);
}

std::unique_ptr<ArrayReader> read_image_blocks(
    InputFile file, const std::function<std::optional<ImageBlock>(const InputFile&)>& next) {
  return std::make_unique<ImageBlockReader>(std::move(file), next);
}

}  // namespace framewire
