#include "api/authentication.h"

#include <openssl/crypto.h>
#include <strings.h>

#include <algorithm>

#include "digest/sha256.h"

namespace dsec::api {
namespace {

Error refusal(std::string why) {
  return {
      Code::unauthenticated,
      why.append(
          "; set DSEC_TOKEN to one from `dsec token create`, or to what admin.token in its data directory "
          "holds (at a gateway, its token_file), or put /t/TOKEN before the path")};
}

}  // namespace

std::string authenticate(const http::Request& request, std::string_view admin_token,
                         const iam::Directory& directory) {
  if (request.authorization.empty()) {
    if (request.is_remote) throw refusal("over TCP the node needs a token");
    return {};
  }
  // Locally too: a token is meant to narrow its bearer's rights, so to ignore one would grant too much.
  constexpr std::string_view kScheme = "Bearer ";
  if (::strncasecmp(request.authorization.c_str(), kScheme.data(), kScheme.size()) != 0) {
    throw refusal("the node takes only \"Authorization: Bearer TOKEN\"");
  }
  std::string_view secret = request.authorization;
  secret.remove_prefix(std::min(secret.find_first_not_of(' ', kScheme.size()), secret.size()));
  // By hashes, so that the time taken tells neither a secret's bytes nor its length.
  const std::string hash = sha256_hex(secret);
  if (const iam::Token* const token = directory.token_with_hash(hash)) return token->id;
  // A cluster's link has no administrator's token.
  if (!admin_token.empty() && CRYPTO_memcmp(hash.data(), sha256_hex(admin_token).data(), hash.size()) == 0)
    return {};
  throw refusal("the node does not know this token");
}

}  // namespace dsec::api
