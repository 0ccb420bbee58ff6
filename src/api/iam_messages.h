#pragma once

#include <boost/json/object.hpp>

#include "api/route.h"
#include "codec/fields.h"

// The JSON of projects, policies and tokens.
namespace dsec::api {

iam::QuotaChange take_quota(Fields& fields);
std::optional<iam::Rights> take_rights(Fields& fields);

boost::json::object object_of_quota(const iam::Amounts& quota);
boost::json::object object_of_amounts(const iam::Amounts& amounts);
boost::json::object object_of_record(const iam::Directory& directory, const iam::Record& record);

// Commits the plan, and answers with the record that it is about.
async::Task<> commit_and_show(Context& context, int status, const std::function<iam::Change()>& plan);

async::Task<> send_object(Context& context, int status, const boost::json::object& object);

// The project that the path names, if the caller may read it.
std::string readable_project(Context& context, std::string_view text);

async::Task<> send_listing(Context& context, const char* name, std::vector<iam::Record> records);

template <typename Kind>
async::Task<> send_records(Context& context, const char* name, const std::string& project) {
  std::vector<iam::Record> records;
  for (const Kind* const record : context.caller.directory().all<Kind>().within(project))
    records.emplace_back(*record);
  return send_listing(context, name, std::move(records));
}

}  // namespace dsec::api
