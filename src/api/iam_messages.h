#pragma once

#include <boost/json/object.hpp>

#include "api/fields.h"
#include "api/route.h"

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

template <typename Kind>
async::Task<> send_records(Context& context, const char* name, const std::string& project) {
  const iam::Directory& directory = context.caller.directory();
  boost::json::object object;
  boost::json::array& records = object[name].emplace_array();
  for (const Kind* const record : directory.all<Kind>().within(project))
    records.push_back(object_of_record(directory, *record));
  return send_object(context, 200, object);
}

}  // namespace dsec::api
