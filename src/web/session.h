#pragma once

#include <curl/curl.h>

#include <memory>
#include <mutex>
#include <vector>

#include "web/client.h"

namespace dsec::web {

// Curl's handles for one transfer at a time. The multi handle keeps connections open between transfers.
class Session {
 public:
  Session();

  CURLM* multi() const { return multi_.get(); }
  CURL* easy() const { return easy_.get(); }

  template <typename Value>
  void set(CURLoption option, Value value) {
    const CURLcode result = curl_easy_setopt(easy(), option, value);
    if (result != CURLE_OK)
      throw Error(Code::internal, std::string("libcurl: ") + curl_easy_strerror(result));
  }

  // Sets all but the callbacks. Returns the host and port, for messages.
  std::string prepare(const Request& request, uint64_t body_bytes);

 private:
  void set_headers(const Request& request);

  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{nullptr, curl_multi_cleanup};
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> detours_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{nullptr, curl_easy_cleanup};
};

// Curl can't share connections between threads, so threads take turns with whole sessions.
class Sessions {
 public:
  std::unique_ptr<Session> take();
  void give_back(std::unique_ptr<Session> session);

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Session>> idle_;
};

}  // namespace dsec::web
