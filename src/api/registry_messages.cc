#include "api/registry_messages.h"

#include <boost/json/serialize.hpp>

#include "oci/names.h"

namespace dsec::api {
namespace {

namespace json = boost::json;

Error wrong_credentials() {
  return {Code::invalid_argument,
          "credentials must map each registry's HOST[:PORT] to the strings username and password, or "
          "identity_token"};
}

oci::Credentials parse_credentials(const json::value& given) {
  if (!given.is_object()) throw wrong_credentials();
  oci::Credentials credentials;
  for (const auto& [key, value] : given.get_object()) {
    std::string* const field = key == "username"         ? &credentials.username
                               : key == "password"       ? &credentials.password
                               : key == "identity_token" ? &credentials.identity_token
                                                         : nullptr;
    if (field == nullptr || !(value.is_string() || value.is_null())) throw wrong_credentials();
    if (value.is_string()) *field = value.get_string();
  }
  return credentials;
}

}  // namespace

std::map<std::string, oci::Credentials> take_credentials(Fields& fields) {
  std::map<std::string, oci::Credentials> all;
  const json::value* const given = fields.find("credentials");
  if (given == nullptr) return all;
  if (!given->is_object()) throw wrong_credentials();
  for (const auto& [registry, entry] : given->get_object()) {
    if (!oci::is_registry(registry)) throw wrong_credentials();
    all[oci::canonical_registry(registry)] = parse_credentials(entry);
  }
  return all;
}

async::Task<> send_progress(Reply& reply, oci::Progress progress) {
  json::object object;
  object["bytes_done"] = progress.bytes_done;
  object["bytes_total"] = progress.bytes_total;
  object["layers_done"] = progress.layers_done;
  object["layers_total"] = progress.layers_total;
  const std::string line = json::serialize(object) + '\n';
  co_await reply.data().write(line);
}

}  // namespace dsec::api
