#pragma once

#include <string>

#include "tools/apr/verb.hpp"

namespace apr::cli {

// The help of a verb, or with null, of apr itself.
std::string help_text(const Verb* verb);

}  // namespace apr::cli
