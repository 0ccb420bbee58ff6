#pragma once

#include "member/common.h"

namespace dsec::member {

// Copies images between this node's store and the burst pool's.
class BurstStore {
 public:
  BurstStore(Common& common, store::Settings own, store::Settings burst);

  async::Task<boost::json::object> fill(uint64_t most_bytes, async::Cancellation& cancellation);

  // For a sandbox of that pool, which is to be graded with an image or has been packed into one.
  async::Task<> copy(const std::string& project, const std::string& reference, bool is_outward);

  async::Task<boost::json::object> count_uses();

 private:
  void open();

  Common& common_;
  store::Settings own_settings_;
  store::Settings burst_settings_;
  std::shared_ptr<store::Objects> own_;
  std::shared_ptr<store::Objects> burst_;
  async::Turnstile fills_{1};
  async::Pool copies_{4};
};

}  // namespace dsec::member
