#include <algorithm>
#include <array>

#include "apps/link_trials/authentication.h"
#include "apps/link_trials/bare_loops.h"
#include "apps/link_trials/channel.h"
#include "apps/link_trials/sampler.h"
#include "apps/process/signals.h"
#include "pipeline/base/core/random.h"
#include "pipeline/engine/plan/planner.h"
#include "pipeline/transport/link/rdma/rdma_connect.h"
#include "pipeline/transport/link/rdma/rdma_link.h"
#include "pipeline/transport/link/rdma/verbs_error.h"
#include "pipeline/transport/link/tcp/socket.h"
#include "stages/sources/test_pattern.h"

namespace framewire::trials {
namespace {

constexpr std::chrono::seconds kLoopSetUp(20);

/// What connecting needs, for a loop that nothing else will stop.
struct Connecting {
  Connecting(const Channels& links, LinkRole role)
      : options(links.access.options_at(Address::parse(links.addresses[0]))) {
    options.role = role;
    options.timeout = kLoopSetUp;
  }

  LinkOptions options;
  RunControl control;
  Waker waker;
  ConnectTimer timer{Clock::now() + kLoopSetUp, control, waker};
};

Ring host_ring(const BareLoop& loop) {
  Ring ring = open_cpu()->allocate_ring(loop.frame_bytes, usual_slots(loop.frame_bytes), Memory::host);
  const TestPattern noise{.format = {{loop.frame_bytes / sizeof(std::uint64_t)}, DType::u64}};
  for (std::uint32_t slot = 0; slot < ring.slots(); ++slot) noise.draw(slot, ring.slot(slot));
  return ring;
}

/// A thread for each socket, which calls `move` on frame after frame until the socket closes.
template <class Move>
std::vector<std::jthread> start_movers(const std::vector<UniqueFd>& sockets, const Ring& ring, Move move) {
  std::vector<std::jthread> threads;
  for (const UniqueFd& socket : sockets) {
    make_blocking(socket.get());
    threads.emplace_back([&, move, first = threads.size()] {
      try {
        for (std::size_t frame = first;; ++frame)
          move(socket.get(), std::span(ring.slot(frame % ring.slots()), ring.frame_bytes()));
      } catch (const LinkLost&) {
        return;
      }
    });
  }
  return threads;
}

Samples receive_sockets(const BareLoop& loop, const Channels& links, const Channel& channel) {
  const Connecting end(links, LinkRole::receiver);
  const Ring ring = host_ring(loop);
  AuthenticatingListener listener(end.options);
  channel.send_step();
  std::vector<UniqueFd> sockets;
  while (sockets.size() < loop.connections) sockets.push_back(listener.admit(Clock::now() + kLoopSetUp));
  std::atomic<std::size_t> received{0};
  const auto threads = start_movers(sockets, ring, [&](int socket, std::span<std::byte> frame) {
    // In pieces only so that the count is smooth.
    for (std::size_t at = 0; at < frame.size(); at += 2 * kMiB) {
      const auto piece = frame.subspan(at, std::min(2 * kMiB, frame.size() - at));
      receive_all(socket, piece);
      received += piece.size();
    }
  });
  Sampler sampler(loop.seconds);
  TimePoint give_up = Clock::now() + kLoopSetUp;
  while (!sampler.has_enough(Clock::now()) && Clock::now() < give_up && !interrupted()) {
    std::this_thread::sleep_for(from_seconds(loop.seconds / 20));
    const std::size_t bytes = received.exchange(0);
    if (bytes > 0) give_up = Clock::now() + kLoopSetUp;
    sampler.add(Clock::now(), static_cast<double>(bytes) / static_cast<double>(loop.frame_bytes));
  }
  for (const UniqueFd& socket : sockets) {
    // Closing must reset it, or a sender that has filled the window waits until it times out.
    const linger reset{.l_onoff = 1, .l_linger = 0};
    ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    ::shutdown(socket.get(), SHUT_RDWR);
  }
  return sampler.samples();
}

Samples send_sockets(const BareLoop& loop, const Channels& links, const Channel& channel) {
  const Ring ring = host_ring(loop);
  channel.await_step();
  const Connecting end(links, LinkRole::sender);
  std::vector<UniqueFd> sockets;
  while (sockets.size() < loop.connections) sockets.push_back(connect_authenticated(end.options, end.timer));
  start_movers(sockets, ring, [](int socket, std::span<std::byte> frame) { send_all(socket, frame); });
  return {};
}

Samples receive_writes(const BareLoop& loop, const Channels& links, const Channel& channel) {
  const Connecting end(links, LinkRole::receiver);
  const Ring ring = host_ring(loop);
  // Only the peer that the channel admitted learns it.
  const std::uint64_t ticket = random_identity();
  const auto listener = listen_rdma(end.options, ticket);
  channel.send_step({ticket});
  std::unique_ptr<Link> link;
  for (const TimePoint deadline = Clock::now() + kLoopSetUp; !(link = listener->poll().link);) {
    if (Clock::now() >= deadline) throw RunError("the peer did not connect by RDMA");
    SleepPlan plan;
    listener->plan_sleep(plan);
    plan.no_later_than(deadline);
    plan.wait();
  }
  const auto region =
      rdma::register_host(static_cast<rdma::RdmaLink&>(*link).connection().domain(), ring.buffer(),
                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING);
  channel.send_step({rdma::address_of(ring.slot(0)), region->rkey});
  channel.await_step();
  return {};
}

/// Returns how many writes have completed, sleeping until there is one.
std::size_t await_writes(rdma::Connection& connection) {
  for (const TimePoint deadline = Clock::now() + kLoopSetUp; Clock::now() < deadline;) {
    std::array<ibv_wc, 16> space{};
    const auto completions = connection.poll(space);
    for (const ibv_wc& completion : completions) {
      if (completion.status != IBV_WC_SUCCESS)
        throw RunError(rdma::describe_completion("an RDMA WRITE", completion));
    }
    if (!completions.empty()) return completions.size();
    if (const auto reason = connection.check_events()) throw RunError(*reason);
    SleepPlan plan;
    plan.no_later_than(deadline);
    connection.plan_sleep(plan);
    plan.wait();
  }
  throw RunError("an RDMA WRITE did not complete");
}

Samples send_writes(const BareLoop& loop, const Channels& links, const Channel& channel) {
  const Ring ring = host_ring(loop);
  const std::uint64_t ticket = channel.await_step().at(0);
  const Connecting end(links, LinkRole::sender);
  const auto link = dial_rdma(end.options, end.timer, ticket);
  rdma::Connection& connection = static_cast<rdma::RdmaLink&>(*link).connection();
  const auto region = rdma::register_host(connection.domain(), ring.buffer(), IBV_ACCESS_RELAXED_ORDERING);
  const std::vector<std::uint64_t> target = channel.await_step();

  const std::size_t depth = std::clamp<std::size_t>(64 * kMiB / loop.frame_bytes, 2, rdma::kSendDepth / 2);
  Sampler sampler(loop.seconds);
  std::size_t posted = 0;
  for (std::size_t completed = 0; completed < posted || !sampler.has_enough(Clock::now());) {
    for (; posted - completed < depth && !sampler.has_enough(Clock::now()); ++posted) {
      const std::size_t offset = ring.offset_of(posted % ring.slots());
      ibv_sge local{rdma::address_of(ring.slot(0) + offset), static_cast<std::uint32_t>(loop.frame_bytes),
                    region->lkey};
      ibv_send_wr request{
          .sg_list = &local, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
      request.wr.rdma = {target.at(0) + offset, static_cast<std::uint32_t>(target.at(1))};
      ibv_send_wr* refused = nullptr;
      rdma::check_returned_error(ibv_post_send(connection.id()->qp, &request, &refused), "ibv_post_send");
    }
    if (completed == posted) break;
    const std::size_t done = await_writes(connection);
    completed += done;
    sampler.add(Clock::now(), static_cast<double>(done));
  }
  channel.send_step();
  return sampler.samples();
}

}  // namespace

Samples send_network_loop(const BareLoop& loop, const Channels& links, const Channel& channel) {
  return (loop.kind == BareLoop::Kind::sockets ? send_sockets : send_writes)(loop, links, channel);
}

Samples receive_network_loop(const BareLoop& loop, const Channels& links, const Channel& channel) {
  return (loop.kind == BareLoop::Kind::sockets ? receive_sockets : receive_writes)(loop, links, channel);
}

}  // namespace framewire::trials
