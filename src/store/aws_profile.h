#pragma once

#include <string>

#include "store/objects.h"

// What Amazon's tools read from the environment and from ~/.aws. No metadata service is ever asked.
namespace dsec::store {

struct AwsKey {
  std::string id;  // Empty if there is none.
  std::string secret;
  std::string session_token;
  std::string source;  // Where it was found, or looked for.
};

// Reads the file each time, so that a renewed key is used at once.
AwsKey find_aws_key();

// Fills in the endpoint, which stays empty for Amazon's, and the region.
Settings with_aws_defaults(Settings settings);

std::string aws_ca_file();

}  // namespace dsec::store
