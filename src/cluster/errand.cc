#include "cluster/errand.h"

#include <fmt/format.h>

#include "base/text.h"

namespace dsec::cluster {
namespace {

void visit_errand(auto& errand, const auto& visit) {
  visit("node", errand.node);
  visit("gateway", errand.gateway);
  visit("records", errand.records_version);
  visit("images", errand.images_version);
  visit("ticket", errand.ticket);
  visit("terms", errand.terms);
  visit("digest", errand.digest);
  visit("birth", errand.birth);
  visit("home", errand.home_run);
  visit("client", errand.is_clients);
  visit("part", errand.is_part);
}

}  // namespace

std::string encode(const Errand& errand) {
  std::string text;
  visit_errand(errand, [&]<typename Field>(const char* name, const Field& field) {
    if (field == Field()) return;
    text.append(text.empty() ? "" : " ").append(name) += '=';
    if constexpr (std::is_same_v<Field, std::string>) {
      text += field;
    } else {
      text += fmt::format_int(static_cast<int64_t>(field)).c_str();
    }
  });
  return text;
}

Errand decode_errand(std::string_view text) {
  Errand errand;
  for (const std::string_view word : split(text, ' ')) {
    const size_t equals = word.find('=');
    const std::string_view value = word.substr(equals + 1);
    visit_errand(errand, [&]<typename Field>(const char* name, Field& field) {
      if (word.substr(0, equals) != name) return;
      if constexpr (std::is_same_v<Field, std::string>) {
        field = value;
      } else {
        field = static_cast<Field>(parse_number<int64_t>(value).value_or(0));
      }
    });
  }
  return errand;
}

Error refusal(http::Exchange& exchange, const char* word, const std::string& why) {
  exchange.set_head(503, {{kRefusalHeader, word}});
  return {Code::unavailable, why};
}

}  // namespace dsec::cluster
