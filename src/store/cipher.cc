#include "store/cipher.h"

#include <openssl/evp.h>

#include <array>
#include <memory>

#include "base/error.h"
#include "digest/sha256.h"

namespace dsec::store {

// Each nonce gives a key of its own, so the counter can begin at zero.
void apply_cipher(const std::string& secret, const std::string& nonce, std::string& bytes) {
  const std::string key = Sha256().add(secret).add(nonce).finish();
  const std::array<unsigned char, 16> counter{};
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> context(EVP_CIPHER_CTX_new(),
                                                                                EVP_CIPHER_CTX_free);
  auto* const data = reinterpret_cast<unsigned char*>(bytes.data());
  int size = static_cast<int>(bytes.size());
  if (!context ||
      EVP_EncryptInit_ex(context.get(), EVP_aes_256_ctr(), nullptr,
                         reinterpret_cast<const unsigned char*>(key.data()), counter.data()) != 1 ||
      EVP_EncryptUpdate(context.get(), data, &size, data, size) != 1)
    throw Error(Code::internal, "OpenSSL can't apply AES");
}

}  // namespace dsec::store
