set(APR_PACKAGE_CONTACT "The ${PROJECT_NAME} maintainers" CACHE STRING "The Maintainer field of Debian packages")

# apr_add_package(NAME COMPONENT name VERSION x.y.z SUMMARY text TARGETS target... [SECTION name]
#                 [DEPENDS package...] [RECOMMENDS package...] [SUGGESTS package...] [PROVIDES package...])
#
# The target package-NAME packs one install component into the build folder's packages/, as a .tar.gz and, where dpkg
# is installed, a .deb that also depends on the libraries that it links. The target `packages` makes them all.
# Each has a CPack configuration of its own, because the components of one configuration must share a version.
function(apr_add_package name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "COMPONENT;VERSION;SUMMARY;SECTION"
                        "TARGETS;DEPENDS;RECOMMENDS;SUGGESTS;PROVIDES")
  if(NOT arg_SECTION)
    set(arg_SECTION science)
  endif()
  foreach(relation DEPENDS RECOMMENDS SUGGESTS PROVIDES)
    list(JOIN arg_${relation} ", " arg_${relation})
  endforeach()
  set(generators TGZ)
  find_program(APR_DPKG_SHLIBDEPS dpkg-shlibdeps)
  if(APR_DPKG_SHLIBDEPS)
    list(APPEND generators DEB)
  endif()

  set(config ${CMAKE_BINARY_DIR}/cpack/${name}.cmake)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/CPackConfig.cmake.in ${config} @ONLY)
  # CPack stages its files in its output folder, so each package has its own and they can be made side by side.
  set(staging ${CMAKE_BINARY_DIR}/cpack/${name})
  add_custom_target(package-${name}
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${staging}
    COMMAND ${CMAKE_CPACK_COMMAND} --config ${config} -B ${staging}
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${staging}/_CPack_Packages
    COMMAND ${CMAKE_COMMAND} -E copy_directory ${staging} ${CMAKE_BINARY_DIR}/packages
    VERBATIM)
  add_dependencies(package-${name} ${arg_TARGETS})
  if(NOT TARGET packages)
    add_custom_target(packages)
  endif()
  add_dependencies(packages package-${name})
endfunction()

# apr_package_plugin(ID SUMMARY text [DEPENDS package...] [RECOMMENDS package...] [SUGGESTS package...])
#
# The package apr-ID, of a plugin from apr_add_plugin. It depends on any apr that speaks its ABI.
function(apr_package_plugin id)
  get_target_property(version apr_plugin_${id} APR_VERSION)
  apr_add_package(apr-${id} COMPONENT ${id} VERSION ${version} TARGETS apr_plugin_${id} DEPENDS apr-abi-1 ${ARGN})
endfunction()
