#include "digest/sha256.h"

#include <openssl/evp.h>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr size_t kBytes = 32;

void must(bool succeeded) {
  if (!succeeded) throw Error(Code::internal, "OpenSSL can't compute a SHA-256");
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  must(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

Sha256& Sha256::add(std::string_view data) {
  must(EVP_DigestUpdate(context_.get(), data.data(), data.size()) == 1);
  return *this;
}

std::string Sha256::finish() {
  std::string digest(kBytes, '\0');
  must(EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr) == 1);
  return digest;
}

std::string sha256_hex(std::string_view data) { return to_hex(Sha256().add(data).finish()); }

bool is_sha256_hex(std::string_view text) {
  return text.size() == 2 * kBytes && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_digest(std::string_view text) {
  return text.starts_with(kDigestPrefix) && is_sha256_hex(text.substr(kDigestPrefix.size()));
}

}  // namespace dsec
