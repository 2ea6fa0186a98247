// A node is "TREE", its type, level and number of entries, the addresses of its two siblings, and then keys
// with a child's address between each two. A key is a chunk's size, a mask of filters and its coordinates.
#include "stages/formats/hdf5_writer/chunk_index.h"

#include <algorithm>
#include <array>

#include "stages/formats/hdf5_writer/fields.h"

namespace framewire::hdf5 {
namespace {

/// The format's default, which a superblock of version 0 implies.
constexpr std::size_t kFanOut = 64;
constexpr std::size_t kHighestLevel = 9;
constexpr std::uint32_t kNodeSignature = 0x45455254;
constexpr std::uint8_t kChunkNodeType = 1;
enum NodeField : std::uint8_t { kType = 4, kLevel = 5, kEntries = 6, kLeft = 8, kRight = 16, kKeys = 24 };

std::uint64_t chunks_per_child(std::size_t level) {
  return level == 0 ? 1 : kFanOut * chunks_per_child(level - 1);
}

}  // namespace

std::size_t ChunkIndex::node_bytes() const { return kKeys + kFanOut * (key_bytes_ + 8) + key_bytes_; }

std::uint64_t ChunkIndex::reserve_node() {
  const std::uint64_t address = file_.size();
  file_.append(std::vector<std::byte>(node_bytes()));
  return address;
}

void ChunkIndex::add(Range chunk) {
  if (edge_.empty()) edge_.push_back({.address = reserve_node()});
  add_at(0, chunk);
  ++chunks_;
}

void ChunkIndex::add_at(std::size_t level, Range child) {
  if (edge_[level].children.size() == kFanOut) {
    const Range full{edge_[level].address, edge_[level].children.front().count};
    const std::uint64_t next = reserve_node();
    write(level, next);
    edge_[level] = {.address = next, .first = chunks_, .left = full.first};
    if (level + 1 == edge_.size()) edge_.push_back({.address = reserve_node(), .children = {full}});
    add_at(level + 1, {next, child.count});
  }
  edge_[level].children.push_back(child);
}

void ChunkIndex::flush() {
  for (std::size_t level = 0; level < edge_.size(); ++level) {
    if (edge_[level].flushed < edge_[level].children.size()) write(level, kNoAddress);
  }
}

void ChunkIndex::write(std::size_t level, std::uint64_t right) {
  Node& node = edge_[level];
  const std::size_t entry_bytes = key_bytes_ + 8;
  const std::size_t count = node.children.size();
  std::vector<std::byte> entries((count - node.flushed) * entry_bytes + key_bytes_);
  for (std::size_t i = node.flushed; i <= count; ++i) {
    const std::size_t key = (i - node.flushed) * entry_bytes;
    // The last key is where the last child would end if it were full, so it stays as that child grows.
    set_field(entries, key + 8, (node.first + i * chunks_per_child(level)) * slices_);
    if (i == count) break;
    set_field(entries, key, static_cast<std::uint32_t>(node.children[i].count));
    set_field(entries, key + key_bytes_, node.children[i].first);
  }
  // The entries go before the number that makes them count.
  file_.write_at(node.address + kKeys + node.flushed * entry_bytes, entries);
  std::array<std::byte, kKeys> header{};
  set_field(header, 0, kNodeSignature);
  set_field(header, kType, kChunkNodeType);
  set_field(header, kLevel, static_cast<std::uint8_t>(level));
  set_field(header, kEntries, static_cast<std::uint16_t>(count));
  set_field(header, kLeft, node.left);
  set_field(header, kRight, right);
  file_.write_at(node.address, header);
  node.flushed = count;
}

std::uint64_t ChunkIndex::take_up(std::uint64_t root, std::uint64_t limit) {
  chunks_ = 0;
  edge_.clear();
  if (root == kNoAddress || limit == 0) return 0;
  // An earlier root holds all that is wanted, and lies earlier in the file.
  std::size_t level = std::min<std::size_t>(field_at<std::uint8_t>(file_, root + kLevel), kHighestLevel);
  for (; level > 0 && limit <= chunks_per_child(level); --level)
    root = field_at<std::uint64_t>(file_, root + kKeys + key_bytes_);
  edge_.resize(level + 1);
  std::uint64_t end = 0;
  walk(root, level, limit, end);
  if (chunks_ == 0) edge_.clear();
  return end;
}

bool ChunkIndex::walk(std::uint64_t address, std::size_t level, std::uint64_t limit, std::uint64_t& end) {
  std::vector<std::byte> bytes(node_bytes());
  if (address >= file_.size() || file_.read_at(address, bytes) != bytes.size() ||
      field_at<std::uint32_t>(bytes, 0) != kNodeSignature || field_at<std::uint8_t>(bytes, kLevel) != level)
    return false;
  Node node{.address = address, .first = chunks_, .left = field_at<std::uint64_t>(bytes, kLeft)};
  const std::size_t entries = std::min<std::size_t>(field_at<std::uint16_t>(bytes, kEntries), kFanOut);
  bool whole = true;
  for (std::size_t i = 0; i < entries && whole && chunks_ < limit; ++i) {
    const std::size_t key = kKeys + i * (key_bytes_ + 8);
    const Range child{field_at<std::uint64_t>(bytes, key + key_bytes_), field_at<std::uint32_t>(bytes, key)};
    const std::uint64_t before = chunks_;
    if (level > 0) {
      whole = walk(child.first, level - 1, limit, end);
    } else if (whole = child.count > 0 && child.first < file_.size() && child.end() <= file_.size(); whole) {
      end = std::max(end, child.end());
      ++chunks_;
    }
    if (chunks_ > before) node.children.push_back(child);
  }
  if (node.children.empty()) return false;
  end = std::max(end, address + bytes.size());
  edge_[level] = std::move(node);
  return whole && edge_[level].children.size() == kFanOut;
}

}  // namespace framewire::hdf5
