#include "stages/sources/roce/target_file.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <fstream>

#include "pipeline/base/core/error.h"
#include "stages/formats/output_file.h"

namespace framewire::roce {
namespace {

std::string start_of(const std::filesystem::path& path) {
  std::string text(4096, '\0');
  std::ifstream file(path);
  file.read(text.data(), std::ssize(text));
  text.resize(static_cast<std::size_t>(file.gcount()));
  return text;
}

}  // namespace

TargetFile::TargetFile(std::filesystem::path path) : path_(std::move(path)) {
  if (!std::filesystem::exists(path_)) return;
  if (!std::filesystem::is_regular_file(path_) ||
      (!std::filesystem::is_empty(path_) &&
       !nlohmann::json::parse(start_of(path_), nullptr, false).contains("qpn"))) {
    throw InputError(
        fmt::format("'{}' exists, and is not a file that this step has published; move it, or give "
                    "'publish' another path",
                    path_.string()));
  }
  std::filesystem::remove(path_);
}

TargetFile::~TargetFile() {
  // It may be a later process's by now.
  if (!text_.empty() && start_of(path_) == text_) ::unlink(path_.c_str());
}

void TargetFile::write(const std::string& address, const std::map<std::string, std::uint64_t>& target) {
  nlohmann::json json(target);
  json["address"] = address;
  json["pid"] = ::getpid();
  text_ = json.dump(2) + "\n";
  replace_small_file(path_, text_, /*sync=*/false, ReadableBy::owner);
}

}  // namespace framewire::roce
