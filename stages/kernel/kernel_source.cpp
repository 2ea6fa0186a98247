#include "stages/kernel/kernel_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "framewire/keys.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/input_file.h"

namespace framewire::kernel {
namespace {

bool is_identifier(std::string_view name) {
  const auto allowed = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name.front())) == 0 &&
         std::ranges::all_of(name, allowed);
}

struct Literal {
  /// In rising order, as a list takes the widest of its items' types.
  enum class Type : std::uint8_t { boolean, integer, long_integer, real } type;
  std::string text;
};

Literal literal_of(const Node& node) {
  using enum Literal::Type;
  const std::string description = "a number, true, false or a list of them";
  const std::string word = lowercase(kinds::scalar_of(node, description));
  if (word == "true" || word == "false") return {boolean, word};
  const auto whole = word.find_first_of(".e") == std::string::npos ? parse_integer(word) : std::nullopt;
  if (whole) return {std::in_range<std::int32_t>(*whole) ? integer : long_integer, std::to_string(*whole)};
  const auto number = parse_number(word);
  if (!number || !std::isfinite(*number)) kinds::throw_expected(description, node);
  return {real, fmt::format("{:.17e}", *number)};
}

std::string declaration_of(const std::string& name, const Node& value) {
  constexpr std::array kTypeNames{"bool", "int", "long long", "double"};
  if (!is_identifier(name))
    throw InputError(fmt::format("'{}' is no name in C++; use letters, digits and '_'", name));
  const bool is_list = value.kind == Node::Kind::list && !value.items.empty();
  auto widest = Literal::Type::boolean;
  std::vector<std::string> items;
  for (const Node& item : is_list ? value.items : std::vector{value}) {
    Literal literal = literal_of(item);
    widest = std::max(widest, literal.type);
    items.push_back(std::move(literal.text));
  }
  const char* type = kTypeNames.at(static_cast<std::size_t>(widest));
  return is_list ? fmt::format("__device__ constexpr {} {}[] = {{{}}};\n", type, name, join(items, ", "))
                 : fmt::format("constexpr {} {} = {};\n", type, name, items.front());
}

/// A complex element is one of CUDA's pairs, such as float2.
std::string cuda_type_of(DType dtype) {
  const DTypeTraits& traits = traits_of(dtype);
  const bool is_unsigned = traits.kind == NumberKind::unsigned_integer;
  std::string name = traits.component_bytes == 4 ? "float" : "double";
  if (traits.kind != NumberKind::floating) {
    constexpr std::array kIntegers{"char", "short", "int", "long long"};
    name = kIntegers.at(std::countr_zero(traits.component_bytes));
    if (!traits.complex) return (is_unsigned ? "unsigned " : "signed ") + name;
  }
  return traits.complex ? (is_unsigned ? "u" : "") + name + "2" : name;
}

std::string sizes_of(const char* side, const FrameFormat& format) {
  return fmt::format(
      "namespace {} {{ constexpr int planes = {}, rows = {}, columns = {}, elements = {}; }}\n", side,
      format.planes(), format.rows(), format.columns(), format.elements());
}

std::string read_code(const std::filesystem::path& path) {
  const InputFile file(path);
  if (file.size() > kMaxConfigBytes) {
    throw InputError(fmt::format("'{}' is over the limit of {} for a kernel; is it the right file?",
                                 path.string(), human_bytes(kMaxConfigBytes)));
  }
  std::string code(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(code)));
  if (code.find('\0') != std::string::npos)
    throw InputError(fmt::format("'{}' is not text; give the CUDA source, saved as UTF-8", path.string()));
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  return code.substr(code.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

std::string string_literal_of(const std::string& text) {
  std::string literal = "\"";
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') literal += '\\';
    literal += letter;
  }
  return literal + '"';
}

}  // namespace

KeyKind parameters_kind() {
  const std::string description = "a map of numbers, or of lists of them";
  return {description, [description](const Node& node) {
            if (node.kind != Node::Kind::map) kinds::throw_expected(description, node);
            std::string declarations;
            for (std::size_t i = 0; i < node.keys.size(); ++i)
              declarations += declaration_of(node.keys[i].text, node.items[i]);
            return std::any(declarations);
          }};
}

KernelSource read_kernel_source(const Options& keys, const FrameFormat& input, const FrameFormat& output) {
  KernelSource source{keys.get<std::filesystem::path>("path"),
                      keys.get<std::string>("function"),
                      {},
                      keys.find<std::vector<std::string>>("options").value_or(std::vector<std::string>{})};
  if (!is_identifier(source.function))
    throw KeyError("function", "give the kernel's plain name, with no namespace or template arguments");
  constexpr const char* kFrame = R"cuda(#line 1 "parameters"
namespace fw {{ namespace parameters {{ {0} }}
using In = {1}; using Out = {2};
{3}template <class Kernel> constexpr bool fits = false;
template <> constexpr bool fits<void (*)(const In*, Out*)> = true;
template <> constexpr bool fits<void (*)(const In*, Out*, unsigned long long)> = true;
}}
#line 1 {4}
{5}
#line 1 "function"
static_assert(fw::fits<decltype(&{6})>, "declare it as __global__ void {6}(const {1}* input, {2}* output)");
)cuda";
  source.text =
      fmt::format(kFrame, keys.find<std::string>("parameters").value_or(""), cuda_type_of(input.dtype),
                  cuda_type_of(output.dtype), sizes_of("input", input) + sizes_of("output", output),
                  string_literal_of(source.file.string()),
                  blaming_key("path", [&] { return read_code(source.file); }), source.function);
  return source;
}

}  // namespace framewire::kernel
