add_library(apr_base STATIC error.cpp files.cpp interrupt.cpp json.cpp json_node.cpp log.cpp mapped_file.cpp units.cpp utf8.cpp)
target_include_directories(apr_base PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(apr_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads PRIVATE spdlog::spdlog)
