#include "core/hub/digest.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include "core/base/error.hpp"

namespace apr::hub {

Digest::Digest(const char* algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (context_ && EVP_DigestInit(context_.get(), EVP_get_digestbyname(algorithm)) == 1) return;
  fail(ErrorKind::other, "OpenSSL does not provide {}; check its configuration.", algorithm);
}

Digest Digest::to_check(const RemoteFile& file) {
  if (file.hash.size() == 64) return sha256();
  Digest digest("SHA1");
  digest.add(fmt::format("blob {}{}", file.size, '\0'));
  return digest;
}

void Digest::add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

std::string Digest::finish() {
  unsigned char hash[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), hash, &size);
  return fmt::format("{:02x}", fmt::join(hash, hash + size, ""));
}

}  // namespace apr::hub
