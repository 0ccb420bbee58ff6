#include "daemon/self_signed.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace dsec::daemon {
namespace {

constexpr int kValidDays = 3650;

template <typename Object, typename Result>
std::unique_ptr<Object, Result (*)(Object*)> own(Object* object, Result (*free)(Object*)) {
  return {object, free};
}

void require(bool has_worked) {
  if (!has_worked) throw Error(Code::internal, "OpenSSL failed to make a certificate");
}

bool is_address(const std::string& host) {
  return own(a2i_IPADDRESS(host.c_str()), ASN1_OCTET_STRING_free) != nullptr;
}

void add_extension(X509* certificate, int kind, const std::string& value) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, certificate, certificate, nullptr, nullptr, 0);
  const auto extension =
      own(X509V3_EXT_nconf_nid(nullptr, &context, kind, value.c_str()), X509_EXTENSION_free);
  require(extension && X509_add_ext(certificate, extension.get(), -1) == 1);
}

template <typename Write>
std::string to_pem(Write write) {
  const auto memory = own(BIO_new(BIO_s_mem()), BIO_free);
  require(memory && write(memory.get()) == 1);
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(memory.get(), &text);
  return {text, size};
}

}  // namespace

SelfSigned make_self_signed(const std::set<std::string>& hosts) {
  const auto key = own(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const auto owner = own(X509_new(), X509_free);
  X509* const certificate = owner.get();
  require(key && owner);

  // Clients look a certificate up by its subject, and may keep those of many nodes in one file.
  const std::string id = random_hex(7);
  const std::string subject = "dsec node " + id;
  X509_NAME* const name = X509_get_subject_name(certificate);
  require(X509_set_version(certificate, X509_VERSION_3) &&
          ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), *parse_number<uint64_t>(id, 16) + 1) &&
          X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_UTF8,
                                     reinterpret_cast<const unsigned char*>(subject.c_str()), -1, -1, 0) &&
          X509_set_issuer_name(certificate, name) &&
          X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) &&  // A client's clock may lag.
          X509_time_adj_ex(X509_getm_notAfter(certificate), kValidDays, 0, nullptr) &&
          X509_set_pubkey(certificate, key.get()));

  std::string names;
  for (const std::string& host : hosts) names += (is_address(host) ? ",IP:" : ",DNS:") + host;
  add_extension(certificate, NID_subject_alt_name, names.substr(1));
  add_extension(certificate, NID_basic_constraints, "critical,CA:FALSE");
  add_extension(certificate, NID_ext_key_usage, "serverAuth");
  add_extension(certificate, NID_subject_key_identifier, "hash");
  add_extension(certificate, NID_authority_key_identifier, "keyid:always");
  require(X509_sign(certificate, key.get(), EVP_sha256()) > 0);

  return {.certificate = to_pem([&](BIO* out) { return PEM_write_bio_X509(out, certificate); }),
          .key = to_pem([&](BIO* out) {
            return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          })};
}

bool is_valid_for(const std::string& certificate, const std::string& host) {
  const auto memory =
      own(BIO_new_mem_buf(certificate.data(), static_cast<int>(certificate.size())), BIO_free);
  const auto parsed = own(PEM_read_bio_X509(memory.get(), nullptr, nullptr, nullptr), X509_free);
  if (!parsed) return false;
  return (is_address(host) ? X509_check_ip_asc(parsed.get(), host.c_str(), 0)
                           : X509_check_host(parsed.get(), host.c_str(), 0, 0, nullptr)) == 1;
}

}  // namespace dsec::daemon
