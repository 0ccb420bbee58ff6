#include "cli/endpoints.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <random>
#include <sstream>

#include "base/error.h"
#include "base/text.h"

namespace dsec::cli {

std::vector<Endpoint> parse_endpoints(std::string_view urls) {
  if (boost::istarts_with(urls, "unix://")) return {parse_endpoint(urls)};  // A path may hold a comma.
  std::vector<Endpoint> all;
  std::istringstream parts{std::string(urls)};
  for (std::string url; std::getline(parts, url, ',');) {
    boost::trim(url);
    if (!url.empty() && std::ranges::count(all, url, &Endpoint::url) == 0) all.push_back(parse_endpoint(url));
  }
  if (all.empty()) return {parse_endpoint(urls)};
  if (all.size() == 1) return all;
  for (Endpoint& endpoint : all) {
    if (endpoint.is_local()) {
      throw Error(
          Code::invalid_argument,
          "several endpoints in DSEC_ENDPOINT must all be http or https, unlike " + quote(endpoint.url));
    }
    endpoint.connect_patience = kGatewayPatience;
    endpoint.has_peers = true;
  }
  return all;
}

Endpoints::Endpoints(std::vector<Endpoint> all, AskHealth ask_health)
    : all_(std::move(all)), ask_health_(std::move(ask_health)) {
  if (all_.size() > 1) std::ranges::shuffle(all_, std::random_device());
}

std::string Endpoints::urls() const {
  std::string urls;
  for (const Endpoint& endpoint : all_) urls += (urls.empty() ? "" : ",") + endpoint.url;
  return urls;
}

const Endpoint& Endpoints::choose() {
  if (size() == 1 || is_chosen_) return current();
  if (const std::string reasons = find(current_, size()); !reasons.empty())
    throw Error(Code::unavailable, "no endpoint of DSEC_ENDPOINT answers: " + reasons);
  return current();
}

void Endpoints::leave(const Endpoint& failed) {
  size_t index = &failed - all_.data();
  if (current_.compare_exchange_strong(index, (index + 1) % size())) doubt();
}

void Endpoints::check_silence(const Endpoint& endpoint) {
  const auto began = std::chrono::steady_clock::now();
  try {
    ask_health_(endpoint);
    return;
  } catch (const Error&) {
    // A refusal is no silence: a gateway that is stopping may still finish its calls.
    if (std::chrono::steady_clock::now() - began < kGatewayPatience - std::chrono::seconds(1)) return;
  }
  if (find(&endpoint - all_.data() + 1, size() - 1).empty())
    throw Error(Code::unavailable, endpoint.url + " has fallen silent");
}

std::string Endpoints::find(size_t first, size_t count) {
  std::string reasons;
  for (size_t turn = first; turn < first + count; ++turn) {
    const Endpoint& endpoint = all_[turn % size()];
    try {
      ask_health_(endpoint);
      current_ = turn % size();
      is_chosen_ = true;
      return {};
    } catch (const Error& error) {
      const std::string reason = error.what();
      const bool names_it = reason.find(endpoint.url) != std::string::npos;
      reasons += (reasons.empty() ? "" : "; ") + (names_it ? reason : endpoint.url + ": " + reason);
    }
  }
  return reasons;
}

}  // namespace dsec::cli
