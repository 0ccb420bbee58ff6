#include "api/authentication.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <strings.h>

#include <algorithm>
#include <array>

namespace dsec::api {
namespace {

// By digests, so that the time taken tells neither the token's bytes nor its length.
bool is_same(std::string_view one, std::string_view other) {
  const auto digest = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
    if (SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), bytes.data()) == nullptr) {
      throw Error(Code::internal, "OpenSSL failed to hash a token");
    }
    return bytes;
  };
  return CRYPTO_memcmp(digest(one).data(), digest(other).data(), SHA256_DIGEST_LENGTH) == 0;
}

Error refusal(std::string why) {
  return {Code::unauthenticated,
          why.append("; set DSEC_TOKEN to what admin.token in its data directory holds")};
}

}  // namespace

std::optional<Error> authenticate(const http::Request& request, std::string_view admin_token) {
  if (request.authorization.empty()) {
    return request.is_remote ? std::optional(refusal("over TCP the node needs a token")) : std::nullopt;
  }
  // Locally too: a token is meant to narrow its bearer's rights, so to ignore one would grant too much.
  constexpr std::string_view kScheme = "Bearer ";
  if (::strncasecmp(request.authorization.c_str(), kScheme.data(), kScheme.size()) != 0) {
    return refusal("the node takes only \"Authorization: Bearer TOKEN\"");
  }
  std::string_view token = request.authorization;
  token.remove_prefix(std::min(token.find_first_not_of(' ', kScheme.size()), token.size()));
  if (!is_same(token, admin_token)) return refusal("the node does not know this token");
  return std::nullopt;
}

}  // namespace dsec::api
