#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "core/hub/reference.hpp"

struct evp_md_ctx_st;

namespace apr::hub {

// A hash that is fed a piece at a time.
class Digest {
 public:
  static Digest sha256() { return Digest("SHA256"); }

  // The kind that comes to `file.hash` when given the file's bytes.
  static Digest to_check(const RemoteFile& file);

  void add(std::string_view bytes);

  // In lower-case hexadecimal. Nothing can be added afterwards.
  std::string finish();

 private:
  explicit Digest(const char* algorithm);

  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// Reads the whole file, a piece at a time. Can be interrupted.
std::string sha256_of_file(const std::filesystem::path& path);

}  // namespace apr::hub
