#include "stages/formats/hdf5/virtual_slices.h"

#include <unistd.h>

#include <algorithm>

#include "stages/formats/hdf5/objects.h"

namespace framewire::hdf5 {
namespace {

/// Each takes two descriptors.
std::size_t most_open_sources() {
  return std::clamp<std::size_t>(static_cast<std::size_t>(::sysconf(_SC_OPEN_MAX)) / 16, 1, 64);
}

}  // namespace

VirtualSlices::VirtualSlices(const std::vector<Storage::VirtualSource>& sources, hid_t type, unsigned intent)
    : type_(type), intent_(intent) {
  for (const Storage::VirtualSource& facts : sources) {
    Source& source = sources_[{facts.file, facts.dataset, facts.whole && facts.whole->is_one_slice}];
    source.first = std::min(source.first, facts.slices.first);
    source.end = std::max(source.end, facts.slices.end());
    mappings_.push_back({&facts, &source});
  }
  std::ranges::sort(mappings_, {}, [](const Mapping& mapping) { return mapping.facts->slices.first; });
  std::uint64_t reach = 0;
  for (Mapping& mapping : mappings_) mapping.reach = reach = std::max(reach, mapping.facts->slices.end());
}

std::optional<VirtualSlices::Found> VirtualSlices::find(Range slices) {
  const Mapping* mapping = mapping_of(slices.first);
  if (mapping == nullptr) return std::nullopt;
  const WholeSlices& whole = *mapping->facts->whole;
  const std::optional<std::uint64_t> first = whole.source_of(slices.first);
  if (!first) return std::nullopt;
  if (std::ranges::find(open_, mapping->source) == open_.end()) open(*mapping, slices.first);
  if (!mapping->source->dataset) return std::nullopt;
  std::uint64_t count = 1;
  while (count < slices.count && mapping_of(slices.first + count) == mapping &&
         whole.source_of(slices.first + count) == *first + count)
    ++count;
  return Found{mapping->source->dataset.get(), &mapping->facts->file, {*first, count}};
}

/// Null unless just one fills it, and fills all of it.
const VirtualSlices::Mapping* VirtualSlices::mapping_of(std::uint64_t slice) const {
  const Mapping* found = nullptr;
  auto mapping = std::ranges::upper_bound(mappings_, slice, {},
                                          [](const Mapping& one) { return one.facts->slices.first; });
  while (mapping != mappings_.begin() && std::prev(mapping)->reach > slice) {
    --mapping;
    const Storage::VirtualSource& facts = *mapping->facts;
    if (slice >= facts.slices.end() || (facts.whole && !facts.whole->target.place_of(slice))) continue;
    if (found != nullptr || !facts.whole) return nullptr;
    found = &*mapping;
  }
  return found;
}

void VirtualSlices::open(const Mapping& mapping, std::uint64_t slice) {
  std::erase_if(open_, [&](Source* source) {
    if (source->first <= slice && slice < source->end) return false;
    source->dataset.reset();
    return true;
  });
  // Sources take turns, so the last to be opened is the last to be needed again.
  if (open_.size() >= most_open_sources()) {
    open_.back()->dataset.reset();
    open_.pop_back();
  }
  const Id file = open_file(mapping.facts->file, intent_);
  Id dataset = find_object(file.get(), mapping.facts->dataset);
  const WholeSlices& whole = *mapping.facts->whole;
  if (is_dataset(dataset) && whole.fits(shape_of(dataset.get())))
    mapping.source->dataset = StoredDataset::open(std::move(dataset), type_, whole.is_one_slice);
  open_.push_back(mapping.source);
}

}  // namespace framewire::hdf5
