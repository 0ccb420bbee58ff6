#include "api/authentication.h"

#include <openssl/crypto.h>
#include <strings.h>

#include <algorithm>

#include "digest/sha256.h"

namespace dsec::api {
namespace {

// By digests, so that the time taken tells neither the token's bytes nor its length.
bool is_same(std::string_view one, std::string_view other) {
  const std::string digest = Sha256().add(one).finish();
  return CRYPTO_memcmp(digest.data(), Sha256().add(other).finish().data(), digest.size()) == 0;
}

Error refusal(std::string why) {
  return {Code::unauthenticated, why.append("; set DSEC_TOKEN to what admin.token in its data directory "
                                            "holds, or put /t/TOKEN before the path")};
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
