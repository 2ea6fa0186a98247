// A version is a collection of the global heap with one object: the number of mappings, then for each the
// names of a file and a dataset and two selections, and a checksum. The rest of the collection is free space.
#include "stages/formats/hdf5_writer/frame_map.h"

#include "pipeline/base/core/limits.h"
#include "stages/formats/hdf5/skeleton.h"
#include "stages/formats/hdf5_writer/chunk_index.h"
#include "stages/formats/hdf5_writer/fields.h"
#include "stages/formats/hdf5_writer/file_head.h"

namespace framewire::hdf5 {
namespace {

/// "GCOL" and its version.
constexpr std::uint64_t kCollectionSignature = 0x01'4c4f4347;
constexpr std::size_t kSmallestCollection = 4 * kKiB;
constexpr std::size_t kObjectHeaderBytes = 16;
enum CollectionField : std::uint8_t {
  kCollectionSize = 8,
  kObjectNumber = 16,
  kObjectSize = 24,
  kObject = 32,
  kMappingCount = 33,
  kMappings = 41
};

/// A reader takes the head first and the version after it, so that is left alone for a while.
constexpr std::chrono::seconds kRest(1);
constexpr std::size_t kMostRestingBytes = 4 * kMiB;

template <class Number>
void push(std::vector<std::byte>& bytes, Number number) {
  bytes.resize(bytes.size() + sizeof number);
  set_field(bytes, bytes.size() - sizeof number, number);
}

/// In these names % begins a pattern.
void push_name(std::vector<std::byte>& bytes, std::string_view name) {
  for (const char character : name) {
    if (character == '%') push(bytes, '%');
    push(bytes, character);
  }
  push(bytes, '\0');
}

}  // namespace

std::uint64_t FrameMap::end_of(OutputFile& file, std::uint64_t address) {
  if (field_at<std::uint64_t>(file, address) != kCollectionSignature) return 0;
  const auto bytes = field_at<std::uint64_t>(file, address + kCollectionSize);
  return bytes <= file.size() - address ? address + bytes : 0;
}

void FrameMap::rewrite(const std::filesystem::path& master, const Ties& ties) {
  if (ties.mapped.empty()) return;
  const auto file = OutputFile::reopen(master);
  file->checkpoint();
  FileHead head(*file, {ties.frames_header});
  FrameMap map(*file, ties.frame_shape);
  for (const MappedFile& one : ties.mapped) map.settle(one);
  head.set_extent(0, {head.extent(0).length, map.write(0)});
  head.write(file->size());
  file->checkpoint();
  file->close();
}

void FrameMap::deal(std::uint64_t first, std::vector<std::string> names) {
  settled_mappings_ += encode_dealt(first);
  settled_bytes_ = bytes_.size();
  first_ = first;
  names_ = std::move(names);
  written_frames_ = UINT64_MAX;
}

void FrameMap::settle(const MappedFile& file) {
  encode_dealt(0);
  encode(file);
  ++settled_mappings_;
  settled_bytes_ = bytes_.size();
}

std::uint64_t FrameMap::encode_dealt(std::uint64_t frames) {
  bytes_.resize(std::max<std::size_t>(settled_bytes_, kMappings));
  const std::uint64_t dealt = std::max(frames, first_) - first_;
  const std::uint64_t files = names_.size();
  for (std::uint64_t i = 0; i < std::min(files, dealt); ++i)
    encode({names_[i], first_ + i, files, share_of(dealt, i, files)});
  return std::min(files, dealt);
}

void FrameMap::encode(const MappedFile& file) {
  push_name(bytes_, file.name);
  push_name(bytes_, kFramesName);
  encode_selection(0, 1, file.count);
  encode_selection(file.first, file.stride, file.count);
}

/// A regular hyperslab in its second form, whose length does not depend on its numbers.
void FrameMap::encode_selection(std::uint64_t first, std::uint64_t stride, std::uint64_t count) {
  constexpr std::uint32_t kHyperslab = 2;
  constexpr std::uint32_t kVersion = 2;
  constexpr std::uint8_t kRegular = 1;
  const auto rank = static_cast<std::uint32_t>(frame_shape_.size() + 1);
  push(bytes_, kHyperslab);
  push(bytes_, kVersion);
  push(bytes_, kRegular);
  push(bytes_, 4 + 32 * rank);
  push(bytes_, rank);
  // Start, stride, count and block.
  using Axis = std::array<std::uint64_t, 4>;
  push(bytes_, stride == 1 ? Axis{first, 1, 1, count} : Axis{first, stride, count, 1});
  for (const std::uint64_t length : frame_shape_) push(bytes_, Axis{0, 1, 1, length});
}

std::uint64_t FrameMap::write(std::uint64_t frames) {
  const std::uint64_t mappings = settled_mappings_ + encode_dealt(frames);
  written_frames_ = frames;
  if (mappings == 0) return kNoAddress;
  set_field(bytes_, kMappingCount, mappings);
  const auto object = std::span(bytes_).subspan(kObject);
  if (std::exchange(summed_mappings_, mappings) != mappings) settled_sum_ = Checksum(object.size());
  settled_sum_.take(object, std::max<std::size_t>(settled_bytes_, kObject) - kObject);
  push(bytes_, Checksum(settled_sum_).finish(object));
  set_field(bytes_, kObjectSize, std::uint64_t{bytes_.size() - kObject});

  const std::size_t free_at = round_up(bytes_.size(), 8);
  bytes_.resize(free_at + kObjectHeaderBytes);
  if (bytes_.size() > place_bytes_) {
    place_bytes_ = round_up(bytes_.size() + bytes_.size() / 2, kSmallestCollection);
    places_.clear();
  }
  set_field(bytes_, 0, kCollectionSignature);
  set_field(bytes_, kCollectionSize, std::uint64_t{place_bytes_});
  set_field(bytes_, kObjectNumber, std::uint16_t{1});
  set_field(bytes_, free_at + 8, std::uint64_t{place_bytes_ - free_at});

  const Place place = take_place();
  // A mapping can have grown since and settled, but only as the next was added.
  const std::size_t from = place.mappings == mappings && mappings > settled_mappings_ ? settled_bytes_ : 0;
  file_.write_at(place.address + from, std::span(bytes_).subspan(from));
  places_.push_back({place.address, mappings, Clock::now()});
  return place.address;
}

FrameMap::Place FrameMap::take_place() {
  if (places_.size() > 1 &&
      (places_.size() * place_bytes_ >= kMostRestingBytes || Clock::now() - places_[1].written > kRest)) {
    const Place oldest = places_.front();
    places_.pop_front();
    return oldest;
  }
  const Place added{file_.size()};
  file_.append(std::vector<std::byte>(place_bytes_));
  return added;
}

}  // namespace framewire::hdf5
