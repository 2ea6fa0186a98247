#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "framewire/keys.h"
#include "framewire/stream.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/core/windows_path.h"
#include "pipeline/engine/step/problems.h"

namespace framewire::kinds {
namespace {

/// Takes 1e4 and 10.0 too, as people write counts.
std::optional<std::int64_t> whole_number(std::string_view text) {
  constexpr double kLargestExact = 9e15;
  if (const auto exact = parse_integer(text)) return exact;
  const auto value = parse_number(text);
  if (!value || *value != std::floor(*value) || std::abs(*value) > kLargestExact) return std::nullopt;
  return static_cast<std::int64_t>(*value);
}

/// A scalar kind from a function that returns nothing for text that it does not take.
template <class Read>
KeyKind scalar_kind(const std::string& description, Read read) {
  return {description, [description, read](const Node& node) {
            auto value = read(scalar_of(node, description));
            if (!value) throw_expected(description, node);
            return std::any(std::move(*value));
          }};
}

}  // namespace

void throw_expected(const std::string& description, const Node& found) {
  std::string what = fmt::format("'{}'", found.text);
  if (found.kind == Node::Kind::empty) what = "nothing";
  if (found.kind == Node::Kind::list) what = fmt::format("a list of {}", found.items.size());
  if (found.kind == Node::Kind::map) what = "a map";
  throw InputError(fmt::format("expected {}, found {}", description, what));
}

const std::string& scalar_of(const Node& node, const std::string& description) {
  if (node.kind != Node::Kind::scalar) throw_expected(description, node);
  return node.text;
}

KeyKind boolean() {
  return scalar_kind("true or false", [](const std::string& written) -> std::optional<bool> {
    const std::string word = lowercase(written);
    if (word == "true" || word == "yes" || word == "on") return true;
    if (word == "false" || word == "no" || word == "off") return false;
    return std::nullopt;
  });
}

KeyKind integer(std::int64_t lowest, std::int64_t highest) {
  return scalar_kind(highest == kLargest ? fmt::format("a whole number from {}", lowest)
                                         : fmt::format("a whole number from {} to {}", lowest, highest),
                     [lowest, highest](const std::string& written) {
                       const auto value = whole_number(written);
                       return value && *value >= lowest && *value <= highest ? value : std::nullopt;
                     });
}

KeyKind number() { return scalar_kind("a number", parse_number); }

KeyKind number(double lowest, double highest) {
  return scalar_kind(fmt::format("a number from {:g} to {:g}", lowest, highest),
                     [lowest, highest](const std::string& written) {
                       const auto value = parse_number(written);
                       return value && *value >= lowest && *value <= highest ? value : std::nullopt;
                     });
}

KeyKind interval() {
  const std::string description = "[low, high]";
  return {description, [description](const Node& node) {
            if (node.kind != Node::Kind::list || node.items.size() != 2) throw_expected(description, node);
            const Interval ends{std::any_cast<double>(number().parse(node.items[0])),
                                std::any_cast<double>(number().parse(node.items[1]))};
            if (ends.high <= ends.low) throw InputError("the second number must be above the first");
            return std::any(ends);
          }};
}

KeyKind text() {
  return scalar_kind("text", [](const std::string& written) { return std::optional(written); });
}

KeyKind one_of(std::vector<std::string> words) {
  const std::string description = "one of " + join(words, ", ");
  return {description, [description, words = std::move(words)](const Node& node) {
            const std::string word = lowercase(scalar_of(node, description));
            const auto found = std::ranges::find(words, word, lowercase);
            if (found == words.end())
              throw InputError(fmt::format("'{}' is not valid; {}", node.text, suggestion(word, words)));
            return std::any(*found);
          }};
}

KeyKind path() {
  return {"a path", [](const Node& node) {
            const std::string& written = scalar_of(node, "a path");
            if (written.empty() || written.find('\0') != std::string::npos) throw_expected("a path", node);
            check_input_path(written, node.location.folder);
            return std::any(node.location.folder / written);
          }};
}

KeyKind shape() {
  const std::string description = "a shape such as [4096, 4096]";
  return {description, [description](const Node& node) {
            std::vector<std::string> axes;
            if (node.kind == Node::Kind::list) {
              for (const Node& item : node.items) axes.push_back(scalar_of(item, description));
            } else {
              std::string written = lowercase(scalar_of(node, description));
              std::ranges::replace(written, ',', 'x');
              axes = split(written, 'x');
            }
            Shape result;
            for (const std::string& axis : axes) {
              const auto length = whole_number(axis);
              if (!length || *length < 1)
                throw InputError(fmt::format("an axis needs a length from 1, not '{}'", axis));
              result.push_back(static_cast<std::uint64_t>(*length));
            }
            if (result.empty() || result.size() > kMaxRank) {
              throw InputError(fmt::format("a frame has 1 to {} axes, not {}", kMaxRank, result.size()));
            }
            return std::any(result);
          }};
}

KeyKind dtype() {
  const std::string description = "an element type such as u16";
  return {description, [description](const Node& node) {
            const auto type = parse_dtype(scalar_of(node, description));
            if (const std::string word = lowercase(node.text);
                word == "cu16" || word == "cu32" || word == "ci32") {
              throw InputError(fmt::format(
                  "no frame has the type {}; write {}, make the rows twice as long, and add the step 'iq'",
                  word, word.substr(1)));
            }
            if (!type)
              throw InputError(fmt::format("'{}' is no element type; {}", node.text,
                                           suggestion(node.text, dtype_names())));
            return std::any(*type);
          }};
}

KeyKind text_map() {
  const std::string description = "a map of texts such as {kind: dark}";
  return {description, [description](const Node& node) {
            if (node.kind != Node::Kind::map) throw_expected(description, node);
            TextMap map;
            for (std::size_t i = 0; i < node.keys.size(); ++i)
              map[node.keys[i].text] = scalar_of(node.items[i], "text");
            return std::any(map);
          }};
}

KeyKind integer_list(std::int64_t lowest, std::int64_t highest) {
  return list_of<std::int64_t>("a list of whole numbers", integer(lowest, highest));
}

KeyKind span() {
  const std::string description = "[first, end], from 0 and with the end left out";
  return {description, [description](const Node& node) {
            if (node.kind != Node::Kind::list || node.items.size() != 2) throw_expected(description, node);
            const auto ends = std::any_cast<std::vector<std::int64_t>>(integer_list(0, kLargest).parse(node));
            if (ends[1] <= ends[0]) throw InputError("selects nothing; the end must be above the first");
            return std::any(
                Range{static_cast<std::uint64_t>(ends[0]), static_cast<std::uint64_t>(ends[1] - ends[0])});
          }};
}

KeyKind input() {
  return scalar_kind("an earlier step's name, or STEP.OUTPUT",
                     [](const std::string& written) { return std::optional(InputName{written}); });
}

KeyKind field() {
  return scalar_kind("a field's name, such as angle or stats.mean",
                     [](const std::string& written) { return std::optional(FieldNames{{written}}); });
}

KeyKind fields() {
  const KeyKind names = list_of<std::string>("a list of fields, such as [stats.mean]", text());
  return {names.description, [names](const Node& node) {
            return std::any(FieldNames{std::any_cast<std::vector<std::string>>(names.parse(node))});
          }};
}

KeyKind columns() {
  const KeyKind details = map_of(
      "{dtype, unit, length}",
      {{"dtype", dtype(), "", "f64"}, {"unit", text(), ""}, {"length", integer(0, kMaxFrameBytes), "", "0"}});
  const KeyKind names =
      list_of<std::string>("a list of names, or a map of names to a type or {dtype, unit}", text());
  return {names.description, [details, names](const Node& node) {
            std::vector<Column> all;
            if (node.kind != Node::Kind::map) {
              for (auto& name : std::any_cast<std::vector<std::string>>(names.parse(node)))
                all.push_back({std::move(name)});
            }
            for (std::size_t i = 0; i < node.keys.size(); ++i) {
              Column& column = all.emplace_back(Column{node.keys[i].text});
              if (node.items[i].kind != Node::Kind::map) {
                column.dtype = std::any_cast<DType>(dtype().parse(node.items[i]));
                continue;
              }
              const auto keys = std::any_cast<Options>(details.parse(node.items[i]));
              column.dtype = keys.get<DType>("dtype");
              column.unit = keys.find<std::string>("unit").value_or("");
              column.length = static_cast<std::uint32_t>(keys.get<std::int64_t>("length"));
            }
            if (all.empty()) throw_expected(names.description, node);
            return std::any(all);
          }};
}

KeyKind new_fields() {
  return {columns().description, [](const Node& node) {
            std::vector<Field> all;
            for (const Column& one : std::any_cast<std::vector<Column>>(columns().parse(node))) {
              if (one.length > 0)
                throw InputError(fmt::format("the field '{}' is one number; remove 'length'", one.name));
              all.push_back({one.name, one.dtype, one.unit});
            }
            check_fields(all);
            if (has_bands(all)) throw InputError("the name 'missing_bands' is taken; give the field another");
            return std::any(all);
          }};
}

KeyKind map_of(std::string description, std::vector<Key> keys) {
  auto parse = [description, keys = std::move(keys)](const Node& node) {
    if (node.kind != Node::Kind::map) throw_expected(description, node);
    Problems problems;
    Options options = Options::parse(node, keys, "", problems);
    problems.throw_if_any();
    return std::any(std::move(options));
  };
  return {std::move(description), std::move(parse)};
}

KeyKind or_auto(KeyKind kind) { return or_word(std::move(kind), "auto", {}); }

KeyKind described(KeyKind kind, const std::string& description) {
  return {description, [description, kind = std::move(kind)](const Node& node) {
            try {
              return kind.parse(node);
            } catch (const WindowsPath&) {
              throw;
            } catch (const InputError&) {
              throw_expected(description, node);
            }
          }};
}

KeyKind or_word(KeyKind kind, std::string word, std::any value) {
  std::string description = fmt::format("{}, or {}", kind.description, word);
  auto parse = [kind = std::move(kind), word = std::move(word), value = std::move(value)](const Node& node) {
    return node.kind == Node::Kind::scalar && lowercase(node.text) == word ? value : kind.parse(node);
  };
  return described({"", std::move(parse)}, description);
}

}  // namespace framewire::kinds
