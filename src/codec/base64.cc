#include "codec/base64.h"

#include <openssl/evp.h>

#include <memory>

#include "base/error.h"

namespace dsec::codec {
namespace {

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text(bytes.size() / 3 * 4 + 5, '\0');
  text.resize(EVP_EncodeBlock(room_in(text), bytes_of(bytes), static_cast<int>(bytes.size())));
  return text;
}

std::string decode_base64(std::string_view field, std::string_view text) {
  const std::unique_ptr<EVP_ENCODE_CTX, void (*)(EVP_ENCODE_CTX*)> decoder(EVP_ENCODE_CTX_new(),
                                                                           EVP_ENCODE_CTX_free);
  EVP_DecodeInit(decoder.get());
  std::string bytes(text.size(), '\0');
  int most = 0;
  int last = 0;
  // OpenSSL takes a dash for the end of a PEM block, and would drop the rest.
  if (text.find('-') != std::string_view::npos ||
      EVP_DecodeUpdate(decoder.get(), room_in(bytes), &most, bytes_of(text), static_cast<int>(text.size())) <
          0 ||
      EVP_DecodeFinal(decoder.get(), room_in(bytes) + most, &last) < 0) {
    throw Error(Code::invalid_argument, std::string(field) + " is not valid base64");
  }
  bytes.resize(most + last);
  return bytes;
}

}  // namespace dsec::codec
