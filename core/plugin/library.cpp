#include "core/plugin/library.hpp"

#include <boost/dll/shared_library.hpp>
#include <dlfcn.h>

#include <apr/sized.hpp>

#include "core/base/error.hpp"
#include "core/base/log.hpp"

namespace apr {
namespace {

bool is_complete(const apr_plugin& table) {
  return table.get_extension && table.list_devices && table.plan && table.model_load && table.model_free &&
         table.session_create && table.session_free && table.session_info && table.step && table.seq_probe &&
         table.seq_truncate && table.seq_fork && table.checkpoint_save && table.checkpoint_drop;
}

}  // namespace

apr_plugin load_library(const std::filesystem::path& path) {
  namespace mode = boost::dll::load_mode;
  const auto refuse = [&](std::string_view why) {
    fail(ErrorKind::no_device, "the library '{}' cannot be used: {}; install the plugin again.", path.string(), why);
  };
  log::debug("loading {}", path.string());

  // Never unloaded: a plugin may leave threads or driver callbacks behind.
  constexpr auto kNeverUnload = static_cast<mode::type>(RTLD_NODELETE);
  boost::dll::shared_library library;
  try {
    library.load(path, mode::rtld_now | mode::rtld_local | kNeverUnload);
  } catch (const std::exception& error) {
    refuse(error.what());
  }
  if (!library.has(APR_PLUGIN_ENTRY_NAME)) refuse("it does not export " APR_PLUGIN_ENTRY_NAME);

  const apr_plugin* offered = library.get<apr_plugin_entry_fn>(APR_PLUGIN_ENTRY_NAME)(1, APR_ABI_VERSION);
  const apr_plugin table = offered ? read_sized(offered) : apr_plugin{};
  if (table.abi_version < 1 || table.abi_version > APR_ABI_VERSION) refuse("it shares no ABI version with this apr");
  if (!is_complete(table)) refuse("its table lacks a required function");
  return table;
}

}  // namespace apr
