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

}  // namespace dsec
