# find_package(AprSdk) gives the functions apr_add_plugin and apr_add_package, and these targets:
#   AprSdk::abi    the C header
#   AprSdk::quant  tensor formats
#   AprSdk::sdk    model descriptions, the C++ adapter and the reference executor
include(${CMAKE_CURRENT_LIST_DIR}/AprSdkTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/AprPlugin.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/AprPackage.cmake)
get_target_property(APR_SDK_INCLUDE_DIR AprSdk::abi INTERFACE_INCLUDE_DIRECTORIES)
