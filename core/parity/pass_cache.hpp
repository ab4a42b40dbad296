// Remembers which placements have passed the first-use check. Trouble with the cache only costs another check.
#pragma once

#include <optional>

#include "core/admission/admission.hpp"
#include "core/parity/verdict.hpp"

namespace apr::parity {

// A pass holds for one model, one build of the plugin, one device and one driver.
std::optional<Verdict> recall_pass(const Placement& placement);

// Stores a pass. Any other verdict withdraws the one that is stored.
void remember(const Placement& placement, const Verdict& verdict);

}  // namespace apr::parity
