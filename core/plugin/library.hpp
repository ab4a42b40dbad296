#pragma once

#include <filesystem>

#include <apr/plugin.h>

namespace apr {

// Loads a plugin's library for the life of the process, and returns its checked table. Throws no_device.
apr_plugin load_library(const std::filesystem::path& path);

}  // namespace apr
