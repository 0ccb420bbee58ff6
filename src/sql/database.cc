#include "sql/database.h"

#include <fcntl.h>
#include <sqlite3.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/on_failure.h"

namespace dsec::sql {
namespace {

void require_ok(sqlite3* database, int result) {
  if (result == SQLITE_OK) return;
  const char* const file = sqlite3_db_filename(database, "main");
  const std::string message =
      std::string(file != nullptr ? file : "SQLite") + ": " + sqlite3_errmsg(database);
  const bool from_system = result == SQLITE_IOERR || result == SQLITE_CANTOPEN;
  if (const int os_error = sqlite3_system_errno(database); from_system && os_error != 0) {
    throw system_error(message, os_error);
  }
  if (result == SQLITE_FULL) throw system_error(message, ENOSPC);
  if (result == SQLITE_NOMEM) throw system_error(message, ENOMEM);
  // Our statements are fixed, so SQLITE_ERROR means that a table isn't what it should be.
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB || result == SQLITE_ERROR) {
    throw Error(Code::unreadable_data, message + "; the file is damaged");
  }
  throw Error(Code::internal, message);
}

void require_ok(sqlite3_stmt* statement, int result) { require_ok(sqlite3_db_handle(statement), result); }

}  // namespace

std::string made_private(std::string path) {
  open_at(AT_FDCWD, path, O_RDONLY | O_CREAT, 0600);
  return path;
}

Query::~Query() {
  sqlite3_reset(statement_);
  sqlite3_clear_bindings(statement_);
}

void Query::bind_one(const std::string& text) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant.
  require_ok(statement_, sqlite3_bind_text64(statement_, ++bound_, text.data(), text.size(), SQLITE_TRANSIENT,
                                             SQLITE_UTF8));
}

void Query::bind_one(int64_t number) {
  require_ok(statement_, sqlite3_bind_int64(statement_, ++bound_, number));
}

void Query::bind_one(double number) {
  require_ok(statement_, sqlite3_bind_double(statement_, ++bound_, number));
}

bool Query::step() {
  column_ = 0;
  const int result = sqlite3_step(statement_);
  if (result != SQLITE_ROW && result != SQLITE_DONE) require_ok(statement_, result);
  return result == SQLITE_ROW;
}

void Query::require_row() {
  if (!step()) require_ok(statement_, SQLITE_CORRUPT);
}

bool Query::skip_null() {
  if (sqlite3_column_type(statement_, column_) != SQLITE_NULL) return false;
  ++column_;
  return true;
}

void Query::read_one(std::string& text) {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
  text.assign(bytes, bytes + sqlite3_column_bytes(statement_, column_++));
}

void Query::read_one(int64_t& number) { number = sqlite3_column_int64(statement_, column_++); }

void Query::read_one(uint64_t& number) { number = sqlite3_column_int64(statement_, column_++); }

void Query::read_one(double& number) { number = sqlite3_column_double(statement_, column_++); }

Database::Database(const std::string& path) : database_(nullptr, sqlite3_close) {
  sqlite3* opened = nullptr;
  const int result = sqlite3_open_v2(
      path.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  database_.reset(opened);
  require_ok(opened, result);
  require_ok(opened, sqlite3_busy_timeout(opened, 10'000));
}

void Database::execute(const std::string& script) {
  require_ok(database_.get(), sqlite3_exec(database_.get(), script.c_str(), nullptr, nullptr, nullptr));
}

Query Database::query(const std::string& sql) {
  auto found = statements_.find(sql);
  if (found == statements_.end()) {
    sqlite3_stmt* prepared = nullptr;
    require_ok(database_.get(), sqlite3_prepare_v2(database_.get(), sql.c_str(), -1, &prepared, nullptr));
    found = statements_.try_emplace(sql, prepared, sqlite3_finalize).first;
  }
  return Query(found->second.get());
}

void Database::transaction(const std::function<void()>& body) {
  execute("BEGIN IMMEDIATE");
  const OnFailure undo([&] { execute("ROLLBACK"); });
  body();
  execute("COMMIT");
}

}  // namespace dsec::sql
