// The manual page and shell completion, from the declarations that the command line is parsed with.
#pragma once

#include <string>

namespace CLI {
class App;
}

namespace framewire {

std::string manual_page_of(const CLI::App& app);
std::string completion_script_of(const CLI::App& app);

}  // namespace framewire
