#include "stages/detectors/dectris/first_images.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "framewire/error.h"
#include "pipeline/base/core/text.h"

namespace framewire::dectris {
namespace {

/// So many images that are alike need no start, and outweigh one that says otherwise.
constexpr std::size_t kOutweighing = 8;

std::vector<std::string> names_of(const std::vector<Pixels>& channels) {
  std::vector<std::string> names(channels.size());
  std::ranges::transform(channels, names.begin(), &Pixels::channel);
  return names;
}

bool is_as_announced(const Image& image, const Setup& setup) {
  return (setup.channels.empty() || std::ranges::is_permutation(names_of(image.channels), setup.channels)) &&
         std::ranges::all_of(image.channels, [&](const Pixels& one) {
           return one.rows == setup.rows && one.columns == setup.columns &&
                  one.dtype == setup.dtype.value_or(one.dtype);
         });
}

std::vector<Pixels> chosen(std::vector<Pixels> channels, const std::optional<std::string>& channel) {
  if (!channel) return channels;
  const auto found = std::ranges::find(channels, *channel, &Pixels::channel);
  if (found != channels.end()) return {*found};
  throw InputError(fmt::format("the series has no channel '{}'; set 'channel' to one of {}", *channel,
                               join(names_of(channels), ", ")));
}

}  // namespace

std::optional<std::uint64_t> FirstImages::add(Message image) {
  images_.push_back(std::move(image));
  if (images_.size() <= 2 * kOutweighing) return std::nullopt;
  const auto oddest =
      std::ranges::min_element(images_, {}, [&](const Message& one) { return support_for(one.image); });
  const auto id = oddest->image.id;
  images_.erase(oddest);
  return id;
}

std::size_t FirstImages::support_for(const Image& image) const {
  std::set<std::uint64_t> ids;
  for (const Message& other : images_) {
    if (std::ranges::equal(other.image.channels, image.channels, &Pixels::is_like))
      ids.insert(*other.image.id);
  }
  return ids.size();
}

bool FirstImages::are_convincing(const Setup* setup) const {
  if (images_.empty()) return false;
  const Image& latest = images_.back().image;
  return (tells_size(setup) && is_as_announced(latest, *setup)) || support_for(latest) >= kOutweighing;
}

std::vector<Pixels> FirstImages::planes(const Setup* setup, const std::optional<std::string>& channel) const {
  const auto likeliest = std::ranges::max_element(images_, {}, [&](const Message& one) {
    return std::pair(tells_size(setup) && is_as_announced(one.image, *setup), support_for(one.image));
  });
  std::vector<Pixels> channels = likeliest->image.channels;
  if (setup != nullptr) {
    std::ranges::stable_sort(
        channels, {}, [&](const Pixels& one) { return std::ranges::find(setup->channels, one.channel); });
  }
  return chosen(std::move(channels), channel);
}

bool tells_size(const Setup* setup) { return setup != nullptr && setup->rows > 0U && setup->columns > 0U; }

std::vector<Pixels> announced_planes(const Setup* setup, const std::optional<std::string>& channel) {
  // No pixels vouch for the size, and a ring is made for it. This is twice the largest detector's two
  // channels.
  constexpr std::uint64_t kMostPixels = 72'400'000;
  if (!tells_size(setup) || element_count({std::max<std::size_t>(setup->channels.size(), 1), *setup->rows,
                                           *setup->columns}) > kMostPixels)
    return {};
  std::vector<Pixels> channels;
  for (const std::string& name :
       setup->channels.empty() ? std::vector{channel.value_or("")} : setup->channels)
    channels.push_back({name, *setup->rows, *setup->columns, setup->dtype.value_or(DType::u32)});
  return chosen(std::move(channels), channel);
}

}  // namespace framewire::dectris
