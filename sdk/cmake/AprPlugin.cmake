# apr_add_plugin(ID VERSION x.y.z CAPABILITIES file.json SOURCES file... [LIBRARIES target...])
#
# Builds the target apr_plugin_ID into ${APR_PLUGIN_OUTPUT_DIR}/ID: a library that exports only the entry point, and
# its manifest.json. The manifest is the capabilities file plus the fields that the build knows, and the library
# embeds a copy of it. Each plugin is an install component named after it, unless NO_INSTALL is given.
function(apr_add_plugin id)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_INSTALL" "VERSION;CAPABILITIES" "SOURCES;LIBRARIES")
  set(target apr_plugin_${id})
  set(folder ${APR_PLUGIN_OUTPUT_DIR}/${id})

  get_filename_component(capabilities_file ${arg_CAPABILITIES} ABSOLUTE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${capabilities_file})
  file(READ ${capabilities_file} capabilities)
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
  file(CONFIGURE OUTPUT ${embedded} @ONLY CONTENT "#include <apr/plugin.h>
__attribute__((used, section(APR_MANIFEST_SECTION))) static const unsigned char manifest[] = {@bytes@ 0};
")

  add_library(${target} MODULE ${arg_SOURCES} ${embedded})
  target_link_libraries(${target} PRIVATE apr_abi ${arg_LIBRARIES})
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME apr-${id} LIBRARY_OUTPUT_DIRECTORY ${folder})

  if(NOT arg_NO_INSTALL)
    install(TARGETS ${target} LIBRARY DESTINATION lib/apr/plugins/${id} COMPONENT ${id})
    install(FILES ${folder}/manifest.json DESTINATION lib/apr/plugins/${id} COMPONENT ${id})
  endif()
endfunction()
