#include "config/loader/settings.h"

#include <fmt/core.h>

#include "framewire/keys.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/core/threads.h"

namespace framewire {
namespace {

constexpr std::int64_t kConfigVersion = 1;
constexpr std::int64_t kNumaOff = -1;
constexpr std::int64_t kHighestIndex = 1023;

KeyKind version_kind() {
  return {"1", [](const Node& node) {
            const auto version = std::any_cast<std::int64_t>(kinds::integer(1).parse(node));
            if (version != kConfigVersion) {
              throw InputError(fmt::format("this framewire reads version {}, not {}; update framewire",
                                           kConfigVersion, version));
            }
            return std::any(version);
          }};
}

KeyKind device_kind() {
  const std::string description = "auto, cpu, cuda or cuda:N";
  return {description, [description](const Node& node) {
            using Kind = DeviceChoice::Kind;
            constexpr std::string_view kNumbered = "cuda:";
            const std::string word = lowercase(kinds::scalar_of(node, description));
            if (word == "auto") return std::any(DeviceChoice{});
            if (word == "cpu") return std::any(DeviceChoice{Kind::cpu});
            if (word == "cuda") return std::any(DeviceChoice{Kind::cuda});
            const auto index =
                word.starts_with(kNumbered) ? parse_integer(word.substr(kNumbered.size())) : std::nullopt;
            if (!index || *index < 0 || *index > kHighestIndex) kinds::throw_expected(description, node);
            return std::any(DeviceChoice{Kind::cuda, static_cast<int>(*index)});
          }};
}

void read_placement(const Options& options, Settings& settings, Problems& problems) {
  for (const std::int64_t core :
       options.find<std::vector<std::int64_t>>("cores").value_or(std::vector<std::int64_t>{})) {
    settings.cores.push_back(static_cast<int>(core));
    if (!core_is_usable(settings.cores.back())) {
      problems.add(options.location("cores"),
                   fmt::format("'cores': this process may not use core {}; 'taskset -cp $$' "
                               "lists those that it may",
                               core));
    }
  }
  const auto node = options.find<std::int64_t>("numa");
  settings.memory_near_gpu = !node;
  if (!node || *node == kNumaOff) return;
  settings.host_memory.numa_node = static_cast<int>(*node);
  if (!numa_node_exists(static_cast<int>(*node))) {
    problems.add(options.location("numa"),
                 fmt::format("'numa': this host has no node {}; 'lscpu' lists them", *node));
  }
}

}  // namespace

std::vector<Key> settings_keys() {
  return {
      {"version", version_kind(), "The version of the config format.", "1"},
      {"device", device_kind(),
       "Where transforms run; auto is the first GPU if there is one and any use for it.", "auto"},
      {"fuse", kinds::boolean(), "Runs neighbouring steps as one pass over the frame where they can.",
       "true"},
      {"lanes", kinds::or_auto(kinds::integer(1, kMaxSlots)), "How many frames may be in the steps at once.",
       "auto"},
      {"dispatch",
       kinds::named<Dispatch>({{"auto", Dispatch::automatic},
                               {"callback", Dispatch::callback},
                               {"poll", Dispatch::poll},
                               {"doorbell", Dispatch::doorbell}}),
       "How GPU work is started and found to be done.", "auto"},
      {"busy_poll_us", kinds::or_auto(kinds::integer(0, 10'000'000)),
       "Microseconds that a poller spins without work before it sleeps; auto is 2000 for frames up to 1 MiB, "
       "100 for larger, and 0 with under 8 cores.",
       "auto"},
      {"cores", kinds::integer_list(0, kHighestIndex),
       "Cores to pin pollers to, one each, in the order that they start."},
      {"numa", kinds::or_auto(kinds::or_word(kinds::integer(0, kHighestIndex), "off", kNumaOff)),
       "The NUMA node for host buffers; auto is the GPU's, or else that of the thread that allocates.",
       "auto"},
      {"huge_pages",
       kinds::named<HugePages>(
           {{"auto", HugePages::automatic}, {"require", HugePages::require}, {"off", HugePages::off}}),
       "For host buffers: transparent huge pages where the kernel gives them, or the reserved pool, or none.",
       "auto"},
      {"plugins", kinds::list_of<std::filesystem::path>("a list of paths", kinds::path()),
       "Shared libraries that add steps."},
  };
}

Settings read_settings(const Node& root, Problems& problems) {
  const Options options = Options::parse(root, settings_keys(), "", problems, {"pipeline"});
  Settings settings;
  settings.device = options.get<DeviceChoice>("device");
  settings.device_location = options.location("device");
  settings.fuse = options.get<bool>("fuse");
  settings.lanes = options.find<std::int64_t>("lanes");
  settings.dispatch = options.get<Dispatch>("dispatch");
  if (const auto spin = options.find<std::int64_t>("busy_poll_us"))
    settings.busy_poll = std::chrono::microseconds(*spin);
  settings.host_memory.huge_pages = options.get<HugePages>("huge_pages");
  settings.plugins = options.find<decltype(settings.plugins)>("plugins").value_or(settings.plugins);
  settings.plugins_location = options.location("plugins");
  read_placement(options, settings, problems);
  return settings;
}

}  // namespace framewire
