// Completion queues and their channels.
#include <algorithm>

#include "tests/model/nic/state.h"

namespace framewire::model {
namespace {

EventQueue<Cq*>& completion_events(ibv_comp_channel* channel) {
  return static_cast<CompletionChannel*>(channel)->events;
}

int take_completions(Cq& cq, int wanted, ibv_wc* entries) {
  const Locked state;
  if (cq.overrun) return -1;
  int count = 0;
  for (; count < wanted && !cq.entries.empty(); cq.entries.pop_front()) {
    entries[count++] = cq.entries.front().entry;
    free_send_slots(*state, cq.entries.front());
  }
  return count;
}

}  // namespace

void complete(State& state, ibv_cq* queue, const Completion& completion) {
  Cq& cq = *static_cast<Cq*>(queue);
  if (cq.overrun) return;
  if (std::ssize(cq.entries) == cq.cqe) {
    state.break_rule("a completion queue was overrun");
    cq.overrun = true;
    raise_overrun(cq);
    return;
  }
  ibv_wc& entry = cq.entries.emplace_back(completion).entry;
  entry.qp_num = completion.qp->qp_num;
  if (entry.status != IBV_WC_SUCCESS) {
    // These are undefined on failure, so they get values that mislead whoever reads them.
    entry.opcode = IBV_WC_BIND_MW;
    entry.byte_len = entry.imm_data = ~0U;
  }
  if (std::exchange(cq.armed, false)) completion_events(cq.channel).push(&cq);
}

void release_lagging(State& state, Qp& qp) {
  for (const Completion& completion : qp.lagging) complete(state, qp.send_cq, completion);
  qp.lagging.clear();
}

int poll_cq(ibv_cq* queue, int wanted, ibv_wc* entries) {
  const int count = take_completions(*static_cast<Cq*>(queue), wanted, entries);
  // With no channel to sleep on, the caller spins, and the engine may need its core.
  if (count == 0 && queue->channel == nullptr) std::this_thread::yield();
  return count;
}

int request_notification(ibv_cq* queue, int /*solicited_only*/) {
  const Locked state;
  if (queue->channel == nullptr) return state->break_rule("a completion queue without a channel was armed");
  static_cast<Cq*>(queue)->armed = true;
  return 0;
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  const Locked state;
  CompletionChannel& channel = state->completion_channels.emplace_back();
  channel.context = context;
  channel.fd = channel.events.fd();
  return &channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const Locked state;
  if (std::ranges::any_of(state->cqs, [&](const Cq& cq) { return cq.channel == channel; }))
    return state->break_rule("a completion channel was destroyed before its queues", EBUSY);
  destroy(state->completion_channels, channel);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int /*comp_vector*/) {
  const Locked state;
  Cq& cq = state->cqs.emplace_back();
  cq.context = context;
  cq.channel = channel;
  cq.cq_context = cq_context;
  cq.cqe = cqe;
  return &cq;
}

int ibv_destroy_cq(ibv_cq* cq) {
  Locked state;
  if (std::ranges::any_of(state->qps, [&](const Qp& qp) { return qp.send_cq == cq || qp.recv_cq == cq; }))
    return state->break_rule("a completion queue was destroyed before its queue pairs", EBUSY);
  const Cq& queue = *static_cast<Cq*>(cq);
  if (queue.unacknowledged > 0)
    state->break_rule("a completion queue was destroyed with an unacknowledged event");
  drop_events_of(cq->context, cq);
  state.await_acknowledgements(queue.taken);
  if (cq->channel != nullptr) completion_events(cq->channel).extract([&](Cq* one) { return one == cq; });
  destroy(state->cqs, cq);
  return 0;
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  const Locked state;
  Cq* queue = state->take(completion_events(channel)).value_or(nullptr);
  if (queue == nullptr) return -1;
  ++queue->unacknowledged;
  *cq = queue;
  *cq_context = queue->cq_context;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) {
  const Locked state;
  unsigned& unacknowledged = static_cast<Cq*>(cq)->unacknowledged;
  if (nevents > unacknowledged) state->break_rule("more completion events were acknowledged than taken");
  unacknowledged -= std::min(nevents, unacknowledged);
}

}  // extern "C"
}  // namespace framewire::model
