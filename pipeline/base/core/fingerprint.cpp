#include "pipeline/base/core/fingerprint.h"

#include <sys/stat.h>
#include <xxhash.h>

namespace framewire {

Fingerprint& Fingerprint::add(std::string_view text) {
  facts_.append(std::to_string(text.size())).append(":").append(text);
  return *this;
}

Fingerprint& Fingerprint::add_file(const std::filesystem::path& path) {
  struct stat facts{};
  ::stat(path.c_str(), &facts);
  std::error_code error;
  return add(std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error).string())
      .add(facts.st_ino)
      .add(static_cast<std::uint64_t>(facts.st_size))
      .add(static_cast<std::uint64_t>(facts.st_mtim.tv_sec))
      .add(static_cast<std::uint64_t>(facts.st_mtim.tv_nsec));
}

std::array<std::uint64_t, 2> Fingerprint::value() const {
  const XXH128_hash_t hash = ::XXH3_128bits(facts_.data(), facts_.size());
  return {hash.low64, hash.high64};
}

}  // namespace framewire
