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
  manual.cpp
  parity.cpp
  plan.cpp
  plugins.cpp
  pull.cpp
  qa.cpp
  run.cpp
  serve.cpp
  tokenize.cpp
)
target_link_libraries(apr PRIVATE apr_agent apr_chat apr_conformance apr_convert apr_engine apr_ladder apr_qa apr_server
  Boost::program_options PkgConfig::LIBEDIT)

install(TARGETS apr DESTINATION bin COMPONENT apr)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/RELEASE_NOTES.md DESTINATION share/doc/apr
  COMPONENT apr)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/apr COMPONENT apr)

# apr writes its own man page and completions, so a cross build has none.
if(NOT CMAKE_CROSSCOMPILING AND NOT APR_SANITIZE)
  set(forms man bash zsh)
  set(files man/man1/apr.1 bash-completion/completions/apr zsh/vendor-completions/_apr)
  foreach(form file IN ZIP_LISTS forms files)
    cmake_path(GET file PARENT_PATH folder)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
    add_custom_command(TARGET apr POST_BUILD COMMAND apr manual ${form} > ${PROJECT_BINARY_DIR}/share/${file})
    install(FILES ${PROJECT_BINARY_DIR}/share/${file} DESTINATION share/${folder} COMPONENT apr)
  endforeach()
endif()

apr_add_package(apr COMPONENT apr VERSION ${PROJECT_VERSION} TARGETS apr apr_plugin_cpu
  SUMMARY "runs language models from GGUF files, and says what ran them"
  DEPENDS ca-certificates PROVIDES apr-abi-1 SUGGESTS apr-cuda apr-cuda-moe)
