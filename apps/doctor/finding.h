#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

namespace framewire {

/// A failure rules out RDMA here, or steps on a GPU. A warning costs speed or one data path, or may prove
/// harmless.
enum class Grade { ok, warning, failure, unknown };

const char* name_of(Grade grade);

/// One line of the doctor's answer.
struct Finding {
  /// A stable snake_case key for scripts.
  std::string topic;
  /// Such as "mlx5_0 port 1" or a PCI address. Empty for the host as a whole.
  std::string subject;
  Grade grade = Grade::unknown;
  std::string detail;
  /// Empty if the grade is ok.
  std::string remedy;
};

/// Lines of at most 100 columns, with control characters written out.
std::string to_text(const std::vector<Finding>& findings);
nlohmann::ordered_json to_json(const Finding& finding);

}  // namespace framewire
