# The reference example under another entry point, which faulty.cpp wraps.
set(sound ${APR_REFERENCE_EXAMPLE}/reference_plugin.cpp)
set_source_files_properties(${sound} PROPERTIES COMPILE_DEFINITIONS apr_plugin_entry=sound_entry)
apr_add_plugin(faulty VERSION 0.0.1 CAPABILITIES capabilities.json SOURCES faulty.cpp ${sound} LIBRARIES apr_sdk NO_INSTALL)
