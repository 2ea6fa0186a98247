#include "stages/packets/capture/capture_file.h"

#include <fmt/core.h>
#include <pcap/pcap.h>
#include <zlib.h>

#include <array>
#include <cstring>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/shared_library.h"

namespace framewire::packets {
namespace {

class PcapLibrary {
  static SharedLibrary open() {
    // Debian's name for it, and everyone else's.
    if (SharedLibrary debians("libpcap.so.0.8"); debians.loaded()) return debians;
    SharedLibrary library("libpcap.so.1");
    if (library.loaded()) return library;
    throw RunError(fmt::format(
        "'capture' needs libpcap, which cannot be loaded ({}); install libpcap0.8, or add its folder to "
        "LD_LIBRARY_PATH",
        library.why_not_loaded()));
  }

  SharedLibrary library_ = open();

 public:
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define FRAMEWIRE_LOAD(name) decltype(&::name) name = library_.find<decltype(&::name)>(#name)
  FRAMEWIRE_LOAD(pcap_close);
  FRAMEWIRE_LOAD(pcap_datalink);
  FRAMEWIRE_LOAD(pcap_datalink_val_to_name);
  FRAMEWIRE_LOAD(pcap_file);
  FRAMEWIRE_LOAD(pcap_fopen_offline_with_tstamp_precision);
  FRAMEWIRE_LOAD(pcap_geterr);
  FRAMEWIRE_LOAD(pcap_next_ex);
#undef FRAMEWIRE_LOAD
};

const PcapLibrary& libpcap() {
  static const PcapLibrary library;
  return library;
}

/// libpcap cuts each record to the snap length in a pcap file's header, and some writers put one there that
/// they do not keep to. With 0 it takes records as they are.
void clear_snap_length(std::span<char> start) {
  constexpr std::size_t kSnapLengthAt = 16;
  constexpr std::array<std::string_view, 4> kMagics{"\xd4\xc3\xb2\xa1", "\xa1\xb2\xc3\xd4",
                                                    "\x4d\x3c\xb2\xa1", "\xa1\xb2\x3c\x4d"};
  if (start.size() >= sizeof(pcap_file_header) &&
      std::ranges::count(kMagics, std::string_view(start.data(), 4)) > 0)
    std::ranges::fill(start.subspan(kSnapLengthAt, 4), 0);
}

ssize_t read_unzipped(void* cookie, char* buffer, std::size_t size) {
  auto* const file = static_cast<gzFile>(cookie);
  const bool is_start = gztell(file) == 0;
  const int count = gzread(file, buffer, static_cast<unsigned>(std::min(size, kGiB)));
  if (count < 0) errno = EIO;
  if (is_start && count > 0) clear_snap_length({buffer, static_cast<std::size_t>(count)});
  return count;
}

/// zlib passes a file on as it is, unless gzip made it.
std::FILE* open_unzipped(const std::filesystem::path& path) {
  std::error_code error;
  if (std::filesystem::is_other(path, error) || std::filesystem::is_directory(path, error))
    throw InputError(fmt::format("'{}' is no plain file; save the capture, and name that", path.string()));
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr)
    throw InputError(fmt::format("cannot read '{}': {}", path.string(), errno_text(errno)));
  gzbuffer(file, 128 * kKiB);
  const auto close = [](void* cookie) { return gzclose(static_cast<gzFile>(cookie)) == Z_OK ? 0 : EOF; };
  std::FILE* stream = ::fopencookie(file, "r", {read_unzipped, nullptr, nullptr, close});
  if (stream != nullptr) return stream;
  close(file);
  throw std::bad_alloc();
}

}  // namespace

void CaptureFile::Close::operator()(pcap* handle) const { libpcap().pcap_close(handle); }

CaptureFile::CaptureFile(std::filesystem::path path) : path_(std::move(path)) {
  const PcapLibrary& library = libpcap();
  std::FILE* stream = open_unzipped(path_);
  std::array<char, PCAP_ERRBUF_SIZE> error{};
  handle_.reset(
      library.pcap_fopen_offline_with_tstamp_precision(stream, PCAP_TSTAMP_PRECISION_NANO, error.data()));
  if (!handle_) {
    std::fclose(stream);  // NOLINT(cert-err33-c): it was only read
    throw InputError(
        fmt::format("'{}' is no pcap or pcapng file ({}); save it as one", path_.string(), error.data()));
  }
  const int link_type = library.pcap_datalink(handle_.get());
  if (!DatagramFinder::knows(link_type)) {
    const char* name = library.pcap_datalink_val_to_name(link_type);
    throw InputError(
        fmt::format("'{}' has the link type {}; capture on an Ethernet interface, on loopback or on 'any'",
                    path_.string(), name != nullptr ? name : std::to_string(link_type)));
  }
  finder_.emplace(link_type);
}

std::optional<CapturedDatagram> CaptureFile::next() {
  constexpr std::int64_t kGiga = 1'000'000'000;
  pcap_pkthdr* header = nullptr;
  const u_char* data = nullptr;
  int result = 0;
  while ((result = libpcap().pcap_next_ex(handle_.get(), &header, &data)) == 1) {
    ++records_;
    std::optional<CapturedDatagram> datagram = finder_->find(std::as_bytes(std::span(data, header->caplen)));
    if (!datagram) continue;
    datagram->time_ns = std::clamp<std::int64_t>(header->ts.tv_sec, 0, UINT32_MAX) * kGiga +
                        std::clamp<std::int64_t>(header->ts.tv_usec, 0, kGiga);
    return datagram;
  }
  if (result == PCAP_ERROR) note_failure();
  return std::nullopt;
}

void CaptureFile::note_failure() {
  ending_ = std::feof(libpcap().pcap_file(handle_.get())) != 0 ? Ending::cut : Ending::damaged;
  const std::string_view error = libpcap().pcap_geterr(handle_.get());
  const bool is_mixed = error.find("first interface") != std::string_view::npos;
  problem_ =
      fmt::format("cannot read '{}' beyond its first {} packets: {}; {}", path_.string(), records_, error,
                  is_mixed ? "save only one interface's packets" : "copy it again, or capture anew");
}

}  // namespace framewire::packets
