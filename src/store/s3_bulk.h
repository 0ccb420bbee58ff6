#pragma once

#include "store/s3_bucket.h"

// What takes S3 several calls.
namespace dsec::store {

std::vector<Listed> list_objects(const S3Bucket& bucket, const std::string& directory);

void upload_file(const S3Bucket& bucket, const std::string& key, int file);

std::vector<Upload> list_uploads(const S3Bucket& bucket, const std::string& directory);

}  // namespace dsec::store
