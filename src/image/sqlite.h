#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace dsec::image {

// One connection to an SQLite file, for one thread at a time. A damaged file gives
// Code::unreadable_data, and a full disk Code::disk_full.
class Sqlite {
 public:
  using Value = std::variant<int64_t, std::string_view>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t number(int column) const;
    std::string text(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // Makes the file if need be.
  explicit Sqlite(std::string path);

  // Runs one statement, with `values` for its question marks. It stays compiled for the next time.
  void run(const std::string& sql, std::initializer_list<Value> values = {},
           const std::function<void(const Row&)>& on_row = nullptr);

  // Does all of `body` or nothing.
  void transaction(const std::function<void()>& body);

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  void must(int status) const;

  std::string path_;
  std::unique_ptr<sqlite3, Close> connection_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

}  // namespace dsec::image
