#pragma once

#include <string>

namespace dsec::store {

// AES-256 in counter mode, and so its own inverse. No `nonce` may come twice with one secret. It doesn't show
// damage.
void apply_cipher(const std::string& secret, const std::string& nonce, std::string& bytes);

}  // namespace dsec::store
