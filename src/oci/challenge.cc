#include "oci/challenge.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

namespace dsec::oci {
namespace {

void skip(std::string_view& text, std::string_view letters) {
  text.remove_prefix(std::min(text.find_first_not_of(letters), text.size()));
}

std::string take_until(std::string_view& text, std::string_view ends) {
  std::string word(text.substr(0, text.find_first_of(ends)));
  text.remove_prefix(word.size());
  return word;
}

std::string take_value(std::string_view& text) {
  if (!text.starts_with('"')) return take_until(text, " \t,");
  std::string value;
  size_t at = 1;
  for (; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] == '\\' && at + 1 < text.size()) ++at;
    value += text[at];
  }
  text.remove_prefix(std::min(at + 1, text.size()));
  return value;
}

}  // namespace

// Commas part both challenges and their parameters, so a scheme is a word that no "=" follows.
void parse_challenges(std::string_view header, Challenges& challenges) {
  std::string scheme;
  for (skip(header, " \t,"); !header.empty(); skip(header, " \t,")) {
    const std::string word = boost::algorithm::to_lower_copy(take_until(header, " \t,="));
    skip(header, " \t");
    if (header.starts_with('=')) {
      skip(header, "= \t");
      challenges[scheme][word] = take_value(header);
    } else {
      challenges.try_emplace(scheme = word);
    }
  }
}

}  // namespace dsec::oci
