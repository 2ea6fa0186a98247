#include "stages/formats/tiff/input.h"

#include <algorithm>

#include "pipeline/base/core/limits.h"

namespace framewire {

bool TiffInput::open() {
  capture_tiff_errors();
  position_ = 0;
  const auto write = [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; };
  const auto close = [](thandle_t) { return 0; };
  const auto size = [](thandle_t handle) { return toff_t{static_cast<TiffInput*>(handle)->file_.size()}; };
  // Not mapped: a long file would stay resident, and one that shrinks would kill the process. And strips
  // are not chopped, so that they are those that the directory lists.
  tiff_.reset(
      TIFFClientOpen(file_.path().c_str(), "rmc", this, &read, write, &seek, close, size, nullptr, nullptr));
  return tiff_ != nullptr;
}

bool TiffInput::open_at(std::uint64_t directory) {
  if (link_.empty()) {
    if (!tiff_ && !open()) return false;
    link_.resize(TIFFIsBigTIFF(get()) != 0 ? 8 : 4);
    big_endian_ = TIFFIsBigEndian(get()) != 0;
  }
  for (std::size_t i = 0; i < link_.size(); ++i) link_[i] = static_cast<std::byte>(directory >> (8 * i));
  if (big_endian_) std::ranges::reverse(link_);
  return open();
}

void TiffInput::read_at(std::uint64_t offset, std::span<std::byte> bytes) {
  constexpr std::size_t kBlockBytes = 4 * kKiB;
  if (bytes.size() > kBlockBytes) return file_.read(offset, bytes);
  if (offset < block_at_ || offset + bytes.size() > block_at_ + block_.size()) {
    std::vector<std::byte> block(std::min<std::uint64_t>(kBlockBytes, file_.size() - offset));
    file_.read(offset, block);
    block_ = std::move(block);
    block_at_ = offset;
  }
  std::ranges::copy(std::span(block_).subspan(offset - block_at_, bytes.size()), bytes.begin());
}

tmsize_t TiffInput::read(thandle_t handle, void* data, tmsize_t bytes) try {
  auto& self = *static_cast<TiffInput*>(handle);
  const std::uint64_t at = self.position_;
  if (at >= self.file_.size()) return 0;
  const std::span into(static_cast<std::byte*>(data),
                       std::min(static_cast<std::uint64_t>(bytes), self.file_.size() - at));
  self.read_at(at, into);
  const std::size_t link_at = self.link_.size();
  for (std::uint64_t i = std::max(at, link_at); i < std::min(at + into.size(), 2 * link_at); ++i)
    into[i - at] = self.link_[i - link_at];
  self.position_ += into.size();
  return std::ssize(into);
} catch (const std::exception& error) {
  // It must not cross libtiff's C frames.
  TIFFError("", "%s", error.what());
  return -1;
}

toff_t TiffInput::seek(thandle_t handle, toff_t offset, int whence) {
  auto& self = *static_cast<TiffInput*>(handle);
  if (whence == SEEK_CUR) offset += self.position_;
  if (whence == SEEK_END) offset += self.file_.size();
  return self.position_ = offset;
}

}  // namespace framewire
