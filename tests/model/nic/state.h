// What the model's files share. Everything here is used under State::mutex.
#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <stop_token>

#include "tests/model/nic/nic.h"
#include "tests/model/nic/objects.h"

namespace framewire::model {

struct State {
  std::mutex mutex;
  std::condition_variable_any changed;
  bool work_was_posted = false;
  /// Held while bytes move. A message from the wire holds only this, so that its receiver can go on polling.
  std::mutex bus;

  Hardware hardware;
  Counters counters;
  /// Where the last frame went.
  std::byte* last_frame_at = nullptr;
  std::vector<std::string> broken_rules;

  ibv_device device{};
  /// A context for each end, so that neither takes the other's events.
  Context listening_end{};
  Context dialling_end{};
  /// Those of ibv_open_device.
  std::list<Context> opened;
  std::list<ibv_pd> domains;
  std::map<std::uint32_t, Region> regions;
  std::list<CompletionChannel> completion_channels;
  std::list<Cq> cqs;
  std::list<Qp> qps;
  Qp strangers_qp{};
  std::list<CmChannel> cm_channels;
  std::list<Id> ids;
  std::list<CmEvent> taken_cm_events;
  std::list<GpuRange> gpu_ranges;
  /// By descriptor.
  std::map<int, Export> exports;
  /// Keys and queue pair numbers never recur, so a stale one is always caught.
  std::uint32_t next_number = 0x100;

  /// Records the rule, and returns `error`, which it also puts in errno.
  int break_rule(const std::string& rule, int error = EINVAL);
  GpuRange* gpu_range_at(std::uint64_t address);
  /// The region that `piece` lies in, if its key is of `domain` and grants `access`.
  const Region* region_for(const ibv_sge& piece, const ibv_pd* domain, unsigned access) const;

  /// The next event. With none, errno is EAGAIN.
  template <class Event>
  std::optional<Event> take(EventQueue<Event>& queue) {
    if (queue.would_block()) break_rule("an empty event channel was read in blocking mode");
    errno = EAGAIN;
    return queue.pop();
  }
};

/// The state of the Nic that exists, locked for one call.
class Locked {
 public:
  Locked();
  State* operator->() const { return &state_; }
  State& operator*() const { return state_; }

  /// Before an object is destroyed. The real call would wait for ever on the caller's own events.
  void await_acknowledgements(const TakenEvents& taken);

 private:
  State& state_;
  std::unique_lock<std::mutex> lock_;
};

template <class Object>
void destroy(std::list<Object>& objects, const void* object) {
  objects.remove_if([object](const Object& one) { return &one == object; });
}

inline std::uint64_t number_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// For calls that return -1 and set errno.
inline int fail_with(int error) {
  errno = error;
  return -1;
}

// completions.cpp
void complete(State& state, ibv_cq* queue, const Completion& completion);
void release_lagging(State& state, Qp& qp);
int poll_cq(ibv_cq* queue, int wanted, ibv_wc* entries);
int request_notification(ibv_cq* queue, int solicited_only);

// context.cpp
void open_context(State& state, Context& context);
void raise_event(Qp& qp, ibv_event_type type);
void raise_overrun(Cq& cq);
void drop_events_of(ibv_context* context, const void* object);

// queue_pairs.cpp
Qp* create_qp(State& state, ibv_pd* domain, const ibv_qp_init_attr& attributes);
void destroy_qp(Locked& state, Qp& qp);
/// Enters the error state, in which every request completes as flushed.
void flush_qp(State& state, Qp& qp);

// posting.cpp
int post_send(ibv_qp* queue_pair, ibv_send_wr* first, ibv_send_wr** refused);
int post_receive(ibv_qp* queue_pair, ibv_recv_wr* first, ibv_recv_wr** refused);
void free_send_slots(State& state, const Completion& polled);

// engine.cpp
void run_engine(State& state, const std::stop_token& stop);

// transfer.cpp
/// mlx5 delivers a payload up to this size inside the completion, and the CPU copies it out.
inline constexpr std::uint32_t kScatterToCqeBytes = 64;
struct Result {
  ibv_wc_status status = IBV_WC_SUCCESS;
  std::uint32_t vendor_code = 0;
};
/// Carries out a request whose peer is ready for it.
Result transfer(State& state, Qp& qp, const Send& send);

// cm_events.cpp
void report(Id& id, rdma_cm_event_type type, int status = 0);
/// Private data arrives padded with zeros.
CmEvent event_with_data(Id& id, rdma_cm_event_type type, const void* data, std::size_t length,
                        std::uint8_t padded_to);
EventQueue<CmEvent>& events_of(const Id& id);
void check_events_acknowledged(State& state, const Id& id);
void remove_device(State& state);

// cm_connections.cpp
Id* listener_on(State& state, std::uint16_t service);
/// Tells the peer, if there is one, that this end is gone.
void hang_up(Id& id);

}  // namespace framewire::model
