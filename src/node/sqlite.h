#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

struct sqlite3;
struct sqlite3_stmt;

namespace dsec::node {

// One run of a statement. Parameters are bound in order, and columns are read in order.
class Query {
 public:
  explicit Query(sqlite3_stmt* statement) : statement_(statement) {}
  Query(const Query&) = delete;
  Query& operator=(const Query&) = delete;
  ~Query();

  template <typename... Values>
  Query& bind(const Values&... values) {
    (bind_one(values), ...);
    return *this;
  }

  bool step();  // True while there is a row.

  template <typename... Values>
  void read(Values&... values) {
    (read_one(values), ...);
  }

 private:
  void bind_one(const std::string& text);
  void bind_one(int64_t number);
  void bind_one(double number);
  template <typename Value>
  void bind_one(const std::optional<Value>& value) {
    value ? bind_one(*value) : void(++bound_);  // What is not bound is null.
  }

  bool skip_null();
  void read_one(std::string& text);
  void read_one(int64_t& number);
  void read_one(double& number);
  template <typename Value>
  void read_one(std::optional<Value>& value) {
    skip_null() ? value.reset() : read_one(value.emplace());
  }

  sqlite3_stmt* statement_;
  int bound_ = 0;
  int column_ = 0;
};

// For one thread at a time. A full disk is Code::disk_full, and a damaged file Code::unreadable_data.
class Sqlite {
 public:
  explicit Sqlite(const std::string& path);

  void execute(const std::string& script);
  Query query(const std::string& sql);  // Prepared once.

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace dsec::node
