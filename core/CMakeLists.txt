# The host library. Each folder is a library of its own, so that a test or a tool links only what it uses.

find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

add_subdirectory(base)

add_subdirectory(gguf)
add_subdirectory(tokenizer)
