#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>

namespace dsec {

inline constexpr std::string_view kDigestPrefix = "sha256:";

class Sha256 {
 public:
  Sha256();
  Sha256& add(std::string_view data);
  std::string finish();  // 32 bytes.

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

std::string sha256_hex(std::string_view data);
bool is_sha256_hex(std::string_view text);
bool is_digest(std::string_view text);  // kDigestPrefix and 64 hex digits.

}  // namespace dsec
