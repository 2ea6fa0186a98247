#include <nlohmann/json.hpp>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <limits>
#include <set>

#include "apps/process/version.h"
#include "apps/service/status_page.h"
#include "pipeline/base/frame/packet_names.h"
#include "stages/drop_reasons.h"

namespace framewire {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

/// One byte that is not UTF-8 would make Prometheus reject the whole page.
std::string as_utf8(const std::string& text) {
  using Json = nlohmann::json;
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

class MetricsPage {
 public:
  MetricsPage& counter(const std::string& name, const char* help) {
    return begin(name + "_total", help, MetricType::Counter);
  }
  MetricsPage& gauge(const std::string& name, const char* help) {
    return begin(name, help, MetricType::Gauge);
  }

  /// To the family that was begun last.
  template <class Number>
  void add(Number value, Labels labels = {}) {
    ClientMetric& metric = families_.back().metric.emplace_back();
    for (ClientMetric::Label& label : labels) label.value = as_utf8(label.value);
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  }

  void histogram(const std::string& name, const char* help, const LatencyBuckets& latency) {
    begin(name, help, MetricType::Histogram);
    ClientMetric::Histogram& histogram = families_.back().metric.emplace_back().histogram;
    histogram.sample_sum = latency.sum_seconds;
    const auto& bounds = LatencyBuckets::kBoundsSeconds;
    for (std::size_t i = 0; i < latency.counts.size(); ++i) {
      histogram.sample_count += latency.counts.at(i);
      histogram.bucket.push_back({histogram.sample_count, i < bounds.size()
                                                              ? bounds.at(i)
                                                              : std::numeric_limits<double>::infinity()});
    }
  }

  std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  MetricsPage& begin(const std::string& name, const char* help, MetricType type) {
    families_.push_back({"framewire_" + name, help, type, {}});
    return *this;
  }

  std::vector<prometheus::MetricFamily> families_;
};

void add_ledger(MetricsPage& page, const StatusBoard::Snapshot& now) {
  const LifeTotals& totals = now.totals;
  page.counter("frames_offered", "Unique source frames: completed, dropped, unknown or in flight.")
      .add(totals.offered);
  page.counter("frames_completed", "Frames that every step has finished with.").add(totals.settled.completed);
  page.counter("frames_dropped", "Frames that were given up, here or on another node.");
  // Present from the start, so that the first drop shows as an increase.
  std::map<std::string, std::uint64_t> dropped = totals.settled.dropped;
  for (const char* reason : kDropReasons) dropped.emplace(reason, 0);
  for (const auto& [reason, frames] : dropped) page.add(frames, {{"reason", reason}});
  page.counter("frames_unknown", "Frames that were still unacknowledged when their stream failed.")
      .add(totals.unknown);
  page.gauge("frames_in_flight", "Frames of the running stream that are not settled yet.")
      .add(now.progress.frames.in_flight());
  page.counter("payload_bytes", "Bytes of the completed frames, with a compressed one counted as its array.")
      .add(totals.completed_bytes);
  page.histogram("frame_latency_seconds", "From a frame's arrival to the end of its last step.",
                 totals.latency);
}

void add_links(MetricsPage& page, const StatusBoard::Snapshot& now) {
  const auto count = [&](const char* name, const char* help, auto member) {
    page.counter(name, help);
    for (const auto& [step, link] : now.totals.links) page.add(link.*member, {{"step", step}});
  };
  using Link = StepReport::Link;
  count("credit_wait_seconds", "Time for which frames waited for a credit, or the ring was full.",
        &Link::credit_wait_s);
  count("reconnects", "Connections that took a stream up again.", &Link::reconnects);
  count("frames_resent", "Frames that were sent again.", &Link::resent);
  count("frames_duplicate", "Frames that came again, and were not processed again.", &Link::duplicates);
  count("frames_possibly_duplicated", "Frames sent to another receiver after the first was lost.",
        &Link::possibly_duplicated);
  count("frames_incomplete", "Frames that lacked a sender's band, or packets.", &Link::incomplete);
  count("checksum_failures", "Frames that arrived damaged.", &Link::checksum_failures);
  count("staged_bytes", "Bytes that passed through pinned host memory.", &Link::staged_bytes);
  page.gauge("link_info", "The transport and data path that a network step last used.");
  for (const auto& [step, link] : now.totals.links)
    page.add(1, {{"step", step}, {"transport", link.transport}, {"data_path", link.data_path}});
  page.gauge("peer_connected", "Whether a peer of the running stream is connected.");
  for (const auto& [step, link] : now.links) {
    for (const StepReport::Peer& peer : link.peers)
      page.add(peer.connected, {{"step", step}, {"peer", peer.name}});
  }
}

void add_packets(MetricsPage& page, const StatusBoard::Snapshot& now) {
  if (now.totals.packets.empty()) return;
  page.counter("packets", "UDP packets that were received, lost, late, repeated or foreign.");
  for (const auto& [step, figures] : now.totals.packets) {
    for (const auto& [figure, count] : figures) {
      if (figure.starts_with(kPacketsPrefix))
        page.add(count, {{"step", step}, {"fate", figure.substr(kPacketsPrefix.size())}});
    }
  }
  page.counter("socket_drops", "UDP packets that reached this host, and found a socket's buffer full.");
  for (const auto& [step, figures] : now.totals.packets)
    page.add(figures.at(kSocketDropsFigure), {{"step", step}});
}

void add_step_work(MetricsPage& page, const StatusBoard::Snapshot& now) {
  page.counter("step_frames", "Frames that a step has finished.");
  for (const auto& [step, work] : now.totals.steps) page.add(work.frames, {{"step", step}});
  page.counter("step_bytes", "Bytes of those frames. Sources and sinks count a compressed frame's own.");
  for (const auto& [step, work] : now.totals.steps) page.add(work.bytes, {{"step", step}});
  page.gauge("step_disabled", "Whether the running stream goes on without a step that could not write.");
  for (const auto& [step, work] : now.progress.steps) page.add(work.disabled, {{"step", step}});
  page.counter("step_busy_seconds", "Time for which a step had work under way.");
  for (const auto& [step, work] : now.totals.steps) page.add(work.busy_s, {{"step", step}});
}

void add_fallbacks(MetricsPage& page, const StatusBoard::Snapshot& now) {
  // Two for one step may differ only in their reasons, and a series must not come twice.
  std::set<std::array<std::string, 4>> distinct;
  for (const Fallback& one : now.fallbacks) distinct.insert({one.step, one.what, one.wanted, one.used});
  page.gauge("fallback", "Something slower is in use than was wanted.");
  for (const auto& [step, what, wanted, used] : distinct)
    page.add(1, {{"step", step}, {"what", what}, {"wanted", wanted}, {"used", used}});
}

}  // namespace

std::string metrics_text(const StatusBoard::Snapshot& now) {
  MetricsPage page;
  page.gauge("info", "The version, and the device that steps run on.")
      .add(1, {{"version", version()}, {"device", now.device}});
  page.gauge("streaming", "Whether a stream is running.").add(now.stream.has_value());
  page.counter("streams", "Streams that have ended.");
  for (const Status status : {Status::ok, Status::interrupted, Status::failed})
    page.add(now.totals.streams.at(static_cast<std::size_t>(status)), {{"status", name_of(status)}});
  add_ledger(page, now);
  page.gauge("ring_slots", "Slots in the running stream's ring.").add(now.progress.slots);
  page.gauge("ring_slots_in_use", "Slots whose frames the steps still need.").add(now.progress.slots_in_use);
  add_step_work(page, now);
  add_links(page, now);
  add_packets(page, now);
  add_fallbacks(page, now);
  return page.text();
}

}  // namespace framewire
