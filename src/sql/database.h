#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

struct sqlite3;
struct sqlite3_stmt;

namespace dsec::sql {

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

  // The first column of a row that must be there.
  template <typename Value>
  Value value() {
    require_row();
    Value found{};
    read_one(found);
    return found;
  }

 private:
  void require_row();
  void bind_one(const std::string& text);
  void bind_one(int64_t number);
  void bind_one(uint64_t number) { bind_one(static_cast<int64_t>(number)); }
  void bind_one(double number);
  template <typename Value>
  void bind_one(const std::optional<Value>& value) {
    value ? bind_one(*value) : void(++bound_);  // What is not bound is null.
  }

  bool skip_null();
  void read_one(std::string& text);
  void read_one(int64_t& number);
  void read_one(uint64_t& number);
  void read_one(double& number);
  template <typename Value>
  void read_one(std::optional<Value>& value) {
    skip_null() ? value.reset() : read_one(value.emplace());
  }

  sqlite3_stmt* statement_;
  int bound_ = 0;
  int column_ = 0;
};

// Makes the file for its owner alone, if it is missing. SQLite gives its other files the same mode.
std::string made_private(std::string path);

// For one thread at a time. A full disk is Code::disk_full, and a damaged file Code::unreadable_data.
class Database {
 public:
  explicit Database(const std::string& path);  // Makes the file if need be.

  void execute(const std::string& script);
  Query query(const std::string& sql);  // Prepared once.

  // Does all of `body` or nothing.
  void transaction(const std::function<void()>& body);

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace dsec::sql
