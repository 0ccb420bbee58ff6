#include "image/sqlite.h"

#include <sqlite3.h>

#include "base/error.h"
#include "base/on_failure.h"

namespace dsec::image {

int64_t Sqlite::Row::number(int column) const { return sqlite3_column_int64(statement_, column); }

std::string Sqlite::Row::text(int column) const {
  const auto* const text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
  return text == nullptr ? "" : std::string(text, sqlite3_column_bytes(statement_, column));
}

void Sqlite::Close::operator()(sqlite3* connection) const { sqlite3_close(connection); }
void Sqlite::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Sqlite::Sqlite(std::string path) : path_(std::move(path)) {
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(
      path_.c_str(), &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  must(status);
  must(sqlite3_busy_timeout(connection, 10'000));
}

void Sqlite::run(const std::string& sql, std::initializer_list<Value> values,
                 const std::function<void(const Row&)>& on_row) {
  auto& compiled = statements_[sql];
  if (!compiled) {
    sqlite3_stmt* fresh = nullptr;
    must(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &fresh, nullptr));
    compiled.reset(fresh);
  }
  sqlite3_stmt* const statement = compiled.get();
  const OnFailure reset([&] { sqlite3_reset(statement); });
  int place = 0;
  for (const Value& value : values) {
    const auto* const text = std::get_if<std::string_view>(&value);
    must(text != nullptr ? sqlite3_bind_text(statement, ++place, text->data(), text->size(), SQLITE_STATIC)
                         : sqlite3_bind_int64(statement, ++place, std::get<int64_t>(value)));
  }
  while (sqlite3_step(statement) == SQLITE_ROW) {
    if (on_row) on_row(Row(statement));
  }
  must(sqlite3_reset(statement));  // It repeats the last step's error.
}

void Sqlite::transaction(const std::function<void()>& body) {
  run("BEGIN IMMEDIATE");
  const OnFailure undo([&] { run("ROLLBACK"); });
  body();
  run("COMMIT");
}

void Sqlite::must(int status) const {
  if (status == SQLITE_OK) return;
  if (status == SQLITE_FULL) throw system_error("write " + path_, ENOSPC);
  if (status == SQLITE_NOMEM) throw system_error("use " + path_, ENOMEM);
  const int os_error = sqlite3_system_errno(connection_.get());
  if ((status == SQLITE_IOERR || status == SQLITE_CANTOPEN) && os_error != 0) {
    throw system_error("use " + path_, os_error);
  }
  // Our statements are fixed, so SQLITE_ERROR means that a table isn't what it should be.
  const bool damaged = status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR;
  throw Error(damaged ? Code::unreadable_data : Code::internal,
              path_ + (damaged ? " is damaged: " : ": ") + sqlite3_errmsg(connection_.get()));
}

}  // namespace dsec::image
