find_package(CURL 7.83 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

add_library(apr_hub STATIC cache.cpp client.cpp digest.cpp http.cpp partial_file.cpp pull.cpp reference.cpp selection.cpp)
target_link_libraries(apr_hub PUBLIC apr_gguf PRIVATE CURL::libcurl OpenSSL::Crypto)
