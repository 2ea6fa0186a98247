#include <algorithm>

#include "pipeline/transport/link/address.h"
#include "stages/detectors/dectris/dectris_source.h"
#include "stages/sources/local_source.h"

namespace framewire::dectris {
namespace {

std::optional<Address> tcp_address(const std::string& text) try {
  Address address = Address::parse(text);
  // libzmq gives other characters meanings of its own.
  const bool is_host = std::ranges::all_of(address.host, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view(".-_:%").find(static_cast<char>(letter)) != std::string_view::npos;
  });
  if (!is_host || (address.scheme != Scheme::tcp && address.scheme != Scheme::automatic)) return std::nullopt;
  address.scheme = Scheme::tcp;
  return address;
} catch (const InputError&) {
  return std::nullopt;
}

/// std::string, as libzmq takes it
KeyKind detector_address_kind() {
  const std::string description = "tcp://HOST:PORT";
  return {description, [description](const Node& node) {
            const auto address = tcp_address(kinds::scalar_of(node, description));
            if (!address)
              kinds::throw_expected(description + ", whose port is 31001 for Stream2 and 9999 for Stream v1",
                                    node);
            return std::any(to_string(*address));
          }};
}

class DectrisStep final : public LocalSourceType {
 public:
  std::string name() const override { return "dectris"; }
  std::string summary() const override {
    return "A DECTRIS detector's stream, through ZeroMQ. Each series is a stream, with its geometry and "
           "mask.";
  }

  std::vector<Key> keys() const override {
    constexpr double kDay = 86400;
    std::vector<Key> keys = with_shared_keys(
        {{"connect", detector_address_kind(), "The detector. Stream2's port is 31001, and Stream v1's 9999.",
          "", true},
         {"protocol", kinds::one_of({"stream2", "stream1"}),
          "stream2 where the stream's format is cbor, and stream1 where it is legacy.", "stream2"},
         {"channel", kinds::text(),
          "The one threshold to take, such as threshold_1. By default all, as planes."},
         {"reorder", kinds::integer(0, 1024), "How many images may wait for an earlier one.", "32"},
         {"deadline", kinds::number(0.001, 3600),
          "Seconds that an image is waited for, once a later one or the end has come.", "1"},
         {"timeout", kinds::number(0.01, 1000 * kDay),
          "Seconds of silence after an image that end a series. By default it waits, as for a trigger."},
         {"connect_timeout", kinds::number(0.01, 1000 * kDay),
          "Seconds to wait for the detector, or for its return. Under serve there is by default no limit "
          "between series.",
          "30"},
         {"check_blocks", kinds::boolean(),
          "Whether each LZ4 block of an image that stays compressed is checked, or only the blocks' lengths.",
          "true"},
         {"queue", kinds::integer(1, 1'000'000),
          "How many messages may wait here before the detector is held up.", "64"},
         {"max_message_mib", kinds::integer(1, 16384), "The longest message, or part of one, in MiB.",
          "1024"}});
    std::erase_if(keys, [](const Key& key) { return key.name == "radar" || key.name == "rate"; });
    std::ranges::find(keys, "memory", &Key::name)->kind =
        kinds::named<Placement>({{"auto", Placement::host}, {"host", Placement::host}});
    std::ranges::find(keys, "first_id", &Key::name)->help = "The ID of each series' image 0.";
    return keys;
  }

  Supply supply(const StepConfig& /*config*/) const override { return Supply::begins_again; }
  std::optional<FrameFormat> format(const StepConfig& /*config*/) const override { return std::nullopt; }
  std::optional<std::vector<Field>> fields(const StepConfig& /*config*/) const override {
    return std::nullopt;
  }

  void check(const StepConfig& config) const override {
    LocalSourceType::check(config);
    if (config.options.given("channel") && config.options.get<std::string>("protocol") == "stream1")
      throw KeyError("channel", "Stream v1 has only one; remove the key, or use 'protocol: stream2'");
  }

  std::unique_ptr<Source> make(const StepConfig& config, const StepContext& context) const override {
    return make_dectris_source(config, stream_for(config, {}, std::nullopt), context);
  }
};

}  // namespace
}  // namespace framewire::dectris

namespace framewire {

void add_dectris(Registry& registry) { registry.add(std::make_unique<dectris::DectrisStep>()); }

}  // namespace framewire
