cmake_minimum_required(VERSION 3.25)
project(apr VERSION 0.69.1 DESCRIPTION "Runs language models from GGUF files" LANGUAGES C CXX)

option(APR_BUILD_TESTS "Build the tests, if GoogleTest is installed" ON)
option(APR_WERROR "Treat compiler warnings as errors" OFF)
set(APR_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/BuildSettings.cmake)
include(plugins/Cuda.cmake)

add_subdirectory(sdk)
add_subdirectory(core)
add_subdirectory(plugins)
add_subdirectory(tools)

if(APR_BUILD_TESTS)
  find_package(GTest)
  if(GTest_FOUND)
    enable_testing()
    add_subdirectory(tests)
  else()
    message(STATUS "GoogleTest not found: leaving out the tests")
  endif()
endif()
