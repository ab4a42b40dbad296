find_package(Boost 1.74 REQUIRED COMPONENTS program_options)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBEDIT REQUIRED IMPORTED_TARGET libedit)

set(version_file ${CMAKE_CURRENT_BINARY_DIR}/version.cpp)
add_custom_target(apr_version BYPRODUCTS ${version_file} COMMENT "Checking the commit"
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION} -DOUTPUT=${version_file}
          -P ${PROJECT_SOURCE_DIR}/cmake/WriteVersion.cmake)

add_executable(apr
  arguments.cpp call.cpp help.cpp main.cpp model_options.cpp progress_bar.cpp prompt_exit.cpp table.cpp verb.cpp
  answer_printer.cpp chat_input.cpp code_console.cpp line_editor.cpp terminal_text.cpp
  ${version_file}
  # The verbs
  bench.cpp bench_probes.cpp
  chat.cpp
  code.cpp
  convert.cpp
  devices.cpp
  inspect.cpp
  ladder.cpp
  logits.cpp
  parity.cpp
  plan.cpp
  plugins.cpp
  pull.cpp
  qa.cpp
  run.cpp
  serve.cpp
  tokenize.cpp
)
target_link_libraries(apr PRIVATE apr_agent apr_chat apr_convert apr_engine apr_ladder apr_qa apr_server
  Boost::program_options PkgConfig::LIBEDIT)
install(TARGETS apr COMPONENT apr)
