# apr_add_plugin(ID VERSION x.y.z CAPABILITIES file.json SOURCES file... [LIBRARIES target...] [COMPONENT name] [NO_INSTALL])
#
# Builds the target apr_plugin_ID into plugins/ID in the build folder, or ${APR_PLUGIN_OUTPUT_DIR}/ID: a library that
# exports only the entry point, and its manifest.json. The manifest is the capabilities file plus the fields that the
# build knows, and the library embeds a copy of it. The install component is named after the plugin by default.
function(apr_add_plugin id)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_INSTALL" "VERSION;CAPABILITIES;COMPONENT" "SOURCES;LIBRARIES")
  if(NOT arg_VERSION OR NOT arg_CAPABILITIES OR NOT arg_SOURCES OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Use apr_add_plugin(${id} VERSION x.y.z CAPABILITIES file.json SOURCES file...)")
  endif()
  if(NOT APR_PLUGIN_OUTPUT_DIR)
    set(APR_PLUGIN_OUTPUT_DIR ${PROJECT_BINARY_DIR}/plugins)
  endif()
  if(NOT arg_COMPONENT)
    set(arg_COMPONENT ${id})
  endif()
  set(target apr_plugin_${id})
  set(folder ${APR_PLUGIN_OUTPUT_DIR}/${id})

  get_filename_component(capabilities_file ${arg_CAPABILITIES} ABSOLUTE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${capabilities_file})
  file(READ ${capabilities_file} capabilities)
  string(JSON family ERROR_VARIABLE problem GET "${capabilities}" family)
  if(problem)
    message(FATAL_ERROR "${capabilities_file} must be a JSON object with the plugin's capabilities: ${problem}")
  endif()
  string(FIND "${capabilities}" "{" brace)
  math(EXPR after_brace "${brace} + 1")
  string(SUBSTRING "${capabilities}" ${after_brace} -1 capabilities)
  set(manifest "{
  \"format\": 1,
  \"id\": \"${id}\",
  \"version\": \"${arg_VERSION}\",
  \"abi\": { \"min\": 1, \"max\": 1 },
  \"library\": \"libapr-${id}.so\",${capabilities}")
  file(CONFIGURE OUTPUT ${folder}/manifest.json CONTENT "@manifest@" @ONLY)

  string(HEX "${manifest}" bytes)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  set(embedded ${CMAKE_CURRENT_BINARY_DIR}/${id}_manifest.c)
  if(NOT CMAKE_C_COMPILER_LOADED) # a project of C++ alone would pass over a C file in silence
    string(APPEND embedded pp)
  endif()
  file(CONFIGURE OUTPUT ${embedded} @ONLY CONTENT "#include <apr/plugin.h>
__attribute__((used, section(APR_MANIFEST_SECTION))) static const unsigned char manifest[] = {@bytes@ 0};
")

  add_library(${target} MODULE ${arg_SOURCES} ${embedded})
  target_link_libraries(${target} PRIVATE AprSdk::abi ${arg_LIBRARIES})
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME apr-${id} LIBRARY_OUTPUT_DIRECTORY ${folder}
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON APR_VERSION ${arg_VERSION})

  if(NOT arg_NO_INSTALL)
    install(TARGETS ${target} LIBRARY DESTINATION lib/apr/plugins/${id} COMPONENT ${arg_COMPONENT})
    install(FILES ${folder}/manifest.json DESTINATION lib/apr/plugins/${id} COMPONENT ${arg_COMPONENT})
  endif()
endfunction()
