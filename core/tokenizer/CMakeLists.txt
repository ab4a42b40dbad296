find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

add_library(apr_tokenizer STATIC byte_pair.cpp normalize.cpp pre_tokenizer.cpp sentence_piece.cpp tokenizer.cpp
                                 vocabulary.cpp)
target_link_libraries(apr_tokenizer PUBLIC apr_gguf PRIVATE PkgConfig::PCRE2 PkgConfig::UTF8PROC)
