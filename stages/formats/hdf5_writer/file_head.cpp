#include "stages/formats/hdf5_writer/file_head.h"

#include <algorithm>
#include <array>

#include "stages/formats/hdf5_writer/fields.h"
#include "stages/formats/input_file.h"

namespace framewire::hdf5 {
namespace {

constexpr std::uint64_t kSignature = 0x0a1a0a0d'46444889;
// In a superblock of version 0.
constexpr std::uint64_t kSuperblockVersionField = 8;
constexpr std::uint64_t kEndOfFileField = 40;

constexpr std::uint8_t kVirtualLayout = 3;

enum MessageType : std::uint16_t { kDataspace = 0x01, kLayout = 0x08, kContinuation = 0x10 };

[[noreturn]] void throw_rewritten(const OutputFile& file) {
  throw_bad_file(file.path(),
                 "cannot be taken up again, as it is no longer laid out as it was written; move it");
}

}  // namespace

void FileHead::set_end(OutputFile& file) {
  if (field_at<std::uint8_t>(file, kSuperblockVersionField) != 0) throw_rewritten(file);
  const std::uint64_t end = file.size();
  file.write_at(kEndOfFileField, std::as_bytes(std::span(&end, 1)));
}

void FileHead::claim_no_more(OutputFile& file) {
  if (file.size() >= kEndOfFileField + 8 && field_at<std::uint64_t>(file, 0) == kSignature &&
      claimed_bytes(file.path()) > file.size())
    set_end(file);
}

std::uint64_t FileHead::claimed_bytes(const std::filesystem::path& path) {
  const InputFile file(path);
  std::array<std::byte, kEndOfFileField + 8> superblock{};
  if (file.size() < superblock.size()) return superblock.size();
  file.read(0, superblock);
  const bool is_ours = field_at<std::uint8_t>(superblock, kSuperblockVersionField) == 0;
  return is_ours ? field_at<std::uint64_t>(superblock, kEndOfFileField) : 0;
}

FileHead::FileHead(OutputFile& file, const std::vector<std::uint64_t>& headers) : file_(file) {
  std::uint64_t last = 0;
  for (const std::uint64_t header : headers) {
    // A header of version 1 has the size of its messages at byte 8, and those from byte 16 on.
    Extent& places = places_.emplace_back();
    if (field_at<std::uint8_t>(file_, header) == 1)
      find_fields(header + 16, field_at<std::uint32_t>(file_, header + 8), places, 0);
    if (places.length == 0 || places.root == 0) throw_rewritten(file_);
    last = std::max({last, places.length, places.root, object_number_at_});
  }
  bytes_.resize(last + 8);
  file_.read_at(0, bytes_);
}

void FileHead::find_fields(std::uint64_t messages, std::uint64_t bytes, Extent& places, int depth) {
  constexpr int kMostContinuations = 8;
  for (std::uint64_t at = messages; at - messages < bytes && at < file_.size();) {
    const auto type = field_at<std::uint16_t>(file_, at);
    const std::uint64_t body = at + 8;
    const auto version = field_at<std::uint8_t>(file_, body);
    if (type == kDataspace && version == 1) places.length = body + 8;
    if (type == kLayout && version == 3) places.root = body + 3;
    if (type == kLayout && version == 4 && field_at<std::uint8_t>(file_, body + 1) == kVirtualLayout) {
      places.root = body + 2;
      object_number_at_ = body + 10;
    }
    if (type == kContinuation && depth < kMostContinuations)
      find_fields(field_at<std::uint64_t>(file_, body), field_at<std::uint64_t>(file_, body + 8), places,
                  depth + 1);
    at = body + field_at<std::uint16_t>(file_, at + 2);
  }
}

FileHead::Extent FileHead::extent(std::size_t dataset) const {
  return {field_at<std::uint64_t>(bytes_, places_[dataset].length),
          field_at<std::uint64_t>(bytes_, places_[dataset].root)};
}

void FileHead::set_extent(std::size_t dataset, Extent extent) {
  set_field(bytes_, places_[dataset].length, extent.length);
  set_field(bytes_, places_[dataset].root, extent.root);
}

void FileHead::write(std::uint64_t end) {
  set_field(bytes_, kEndOfFileField, end);
  if (object_number_at_ != 0) set_field(bytes_, object_number_at_, std::uint32_t{1});
  file_.write_at(0, bytes_);
}

}  // namespace framewire::hdf5
