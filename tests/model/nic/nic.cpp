#include "tests/model/nic/nic.h"

#include <sys/stat.h>

#include <algorithm>
#include <stdexcept>

#include "tests/model/nic/state.h"

namespace framewire::model {
namespace {

State* current_state = nullptr;

State& existing_state() {
  if (current_state == nullptr) throw std::logic_error("a verbs function was called without a model::Nic");
  return *current_state;
}

bool holds(const GpuRange& range, std::uint64_t address) {
  return address - number_of(range.data) < range.bytes;
}

}  // namespace

int State::break_rule(const std::string& rule, int error) {
  if (std::ranges::find(broken_rules, rule) == broken_rules.end()) broken_rules.push_back(rule);
  return errno = error;
}

GpuRange* State::gpu_range_at(std::uint64_t address) {
  const auto found =
      std::ranges::find_if(gpu_ranges, [&](const GpuRange& one) { return holds(one, address); });
  return found == gpu_ranges.end() ? nullptr : &*found;
}

const Region* State::region_for(const ibv_sge& piece, const ibv_pd* domain, unsigned access) const {
  // A region's remote key is its local one plus one, so that a mix-up shows.
  const bool remote = (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)) != 0;
  const auto found = regions.find(piece.lkey - (remote ? 1 : 0));
  if (found == regions.end()) return nullptr;
  const Region& region = found->second;
  const std::uint64_t offset = piece.addr - region.iova;
  const bool inside = offset <= region.length && piece.length <= region.length - offset;
  return inside && region.pd == domain && (region.access & access) == access ? &region : nullptr;
}

Locked::Locked() : state_(existing_state()), lock_(state_.mutex) {}

void Locked::await_acknowledgements(const TakenEvents& taken) {
  if (taken.taker != std::this_thread::get_id()) {
    state_.changed.wait_for(lock_, std::chrono::seconds(10), [&] { return taken.count == 0; });
  }
  if (taken.count > 0) state_.break_rule("an object was destroyed with an unacknowledged asynchronous event");
}

Nic::Nic() : state_(std::make_unique<State>()) {
  if (current_state != nullptr) throw std::logic_error("there can be one model::Nic at a time");
  open_context(*state_, state_->listening_end);
  open_context(*state_, state_->dialling_end);
  current_state = state_.get();
  engine_ = std::jthread([this](const std::stop_token& stop) { run_engine(*state_, stop); });
}

Nic::~Nic() { current_state = nullptr; }

void Nic::set(const Hardware& hardware) {
  const std::scoped_lock lock(state_->mutex);
  state_->hardware = hardware;
  state_->device.transport_type = hardware.speaks_iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
}

Counters Nic::counters() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->counters;
}

std::vector<std::string> Nic::take_broken_rules() {
  const std::scoped_lock lock(state_->mutex);
  return std::exchange(state_->broken_rules, {});
}

std::vector<std::string> Nic::live_objects() const {
  const std::scoped_lock lock(state_->mutex);
  std::vector<std::string> live;
  const auto count = [&](const auto& objects, const char* name) {
    if (!objects.empty()) live.push_back(std::to_string(objects.size()) + " " + name);
  };
  count(state_->opened, "open devices");
  count(state_->domains, "protection domains");
  count(state_->regions, "memory regions");
  count(state_->completion_channels, "completion channels");
  count(state_->cqs, "completion queues");
  count(state_->qps, "queue pairs");
  count(state_->cm_channels, "rdma_cm channels");
  count(state_->ids, "rdma_cm IDs");
  count(state_->taken_cm_events, "rdma_cm events");
  count(state_->gpu_ranges, "GPU allocations");
  return live;
}

Buffer Nic::add_gpu_memory(PciePeer& gpu, Buffer buffer) {
  const auto kept = std::make_shared<Buffer>(std::move(buffer));
  const std::scoped_lock lock(state_->mutex);
  GpuRange* range = &state_->gpu_ranges.emplace_back(GpuRange{&gpu, kept->data(), kept->size()});
  Ownership known(range, [kept](GpuRange* freed) {
    const Locked state;
    const auto is_inside = [&](const auto& entry) { return holds(*freed, number_of(entry.second.memory)); };
    if (std::ranges::any_of(state->regions, is_inside))
      state->break_rule("GPU memory was freed while it was registered");
    destroy(state->gpu_ranges, freed);
  });
  return {kept->data(), kept->size(), Memory::gpu, std::move(known)};
}

void Nic::note_synchronous_copies(const Buffer& buffer) {
  const std::scoped_lock lock(state_->mutex);
  if (GpuRange* range = state_->gpu_range_at(number_of(buffer.data()))) range->copies_are_synchronous = true;
}

void Nic::note_export(const Buffer& buffer, const DmaBuf& exported, std::size_t bytes) {
  struct stat file{};
  ::fstat(exported.fd.get(), &file);
  const std::scoped_lock lock(state_->mutex);
  state_->exports[exported.fd.get()] = {file.st_ino, buffer.data() - exported.offset, bytes};
}

}  // namespace framewire::model
