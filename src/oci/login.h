#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "oci/challenge.h"
#include "oci/line.h"

namespace dsec::oci {

// One pull's right to read a repository. Safe across threads.
class Login {
 public:
  Login(const Line& line, std::string repository) : line_(line), repository_(std::move(repository)) {}

  std::string authorization();  // Empty until the registry has asked for one.

  // After the registry has refused `refused`. False if there is nothing else to offer.
  bool renew(const web::Url& registry, const Answer& refusal, const std::string& refused);

  Error denial(const Answer& refusal);

 private:
  void find_credentials();
  std::string basic() const;
  std::string fetch_token(const web::Url& registry);
  Error denial_locked(const Answer& refusal) const;

  const Line& line_;
  std::string repository_;

  std::mutex mutex_;
  Challenges challenges_;
  std::optional<Credentials> credentials_;  // Null until they were looked for.
  std::string whose_;                       // Where they came from, for a message.
  Fault fault_ = Fault::request;            // Of a denial.
  std::string authorization_;
};

}  // namespace dsec::oci
