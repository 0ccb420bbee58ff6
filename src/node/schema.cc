#include "node/schema.h"

#include <fmt/format.h>

#include <array>

#include "base/error.h"
#include "base/text.h"

namespace dsec::node {
namespace {

// Format 1, which a new file starts as too.
constexpr const char* kSchema = R"(
  CREATE TABLE node (id TEXT NOT NULL) STRICT;
  CREATE TABLE sandboxes (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL DEFAULT '',  -- The root project.
    backend TEXT NOT NULL,
    container_image TEXT NOT NULL,
    workspace TEXT,
    memory_limit_mb INTEGER NOT NULL,
    cpu_cores_limit REAL,
    pids_limit INTEGER NOT NULL,
    init_user TEXT NOT NULL,
    workdir TEXT NOT NULL,
    ttl_running_stop REAL NOT NULL,
    job TEXT,
    created_at REAL NOT NULL,
    toolkits TEXT NOT NULL,  -- This and the next three are JSON.
    image_digests TEXT NOT NULL,
    env TEXT NOT NULL,
    labels TEXT NOT NULL,
    end_reason TEXT,
    end_message TEXT,
    ended_at REAL
  ) STRICT;
  CREATE INDEX sandboxes_by_end ON sandboxes (ended_at) WHERE ended_at IS NOT NULL;
)";

// From here on init_user and workdir are empty unless they were asked for. The last three are JSON.
constexpr const char* kToFormat2 = R"(
  ALTER TABLE sandboxes ADD COLUMN qos TEXT;
  ALTER TABLE sandboxes ADD COLUMN image_user TEXT NOT NULL DEFAULT 'root';
  ALTER TABLE sandboxes ADD COLUMN image_workdir TEXT NOT NULL DEFAULT '/';
  ALTER TABLE sandboxes ADD COLUMN image_env TEXT NOT NULL DEFAULT '{}';
  ALTER TABLE sandboxes ADD COLUMN image_entrypoint TEXT NOT NULL DEFAULT '[]';
  ALTER TABLE sandboxes ADD COLUMN image_cmd TEXT NOT NULL DEFAULT '[]';
)";

// Usage, refusals and findings are known after the end. The last eight are JSON.
constexpr const char* kToFormat3 = R"(
  ALTER TABLE sandboxes ADD COLUMN disk_limit_mb INTEGER;
  ALTER TABLE sandboxes ADD COLUMN forked_from TEXT;
  ALTER TABLE sandboxes ADD COLUMN peak_memory_bytes INTEGER;
  ALTER TABLE sandboxes ADD COLUMN cpu_seconds REAL;
  ALTER TABLE sandboxes ADD COLUMN network_refusals TEXT NOT NULL DEFAULT '[]';
  ALTER TABLE sandboxes ADD COLUMN findings TEXT NOT NULL DEFAULT '[]';
  ALTER TABLE sandboxes ADD COLUMN first_network_rules TEXT NOT NULL DEFAULT '{}';
  ALTER TABLE sandboxes ADD COLUMN network_rules TEXT NOT NULL DEFAULT '{}';
  ALTER TABLE sandboxes ADD COLUMN is_linked TEXT NOT NULL DEFAULT 'false';
  ALTER TABLE sandboxes ADD COLUMN network_grants TEXT NOT NULL DEFAULT '[]';
  ALTER TABLE sandboxes ADD COLUMN protected_paths TEXT NOT NULL DEFAULT '[]';
  ALTER TABLE sandboxes ADD COLUMN hide_protected_paths TEXT NOT NULL DEFAULT 'false';
)";

constexpr const char* kToFormat4 = R"(
  ALTER TABLE sandboxes ADD COLUMN gpu TEXT;
  ALTER TABLE sandboxes ADD COLUMN gpu_device TEXT;
)";

// The first two are JSON.
constexpr const char* kToFormat5 = R"(
  ALTER TABLE sandboxes ADD COLUMN computer TEXT NOT NULL DEFAULT 'null';
  ALTER TABLE sandboxes ADD COLUMN hardware TEXT NOT NULL DEFAULT 'null';
  ALTER TABLE sandboxes ADD COLUMN started_by TEXT NOT NULL DEFAULT '';
)";

// Both are JSON.
constexpr const char* kToFormat6 = R"(
  ALTER TABLE sandboxes ADD COLUMN principals TEXT NOT NULL DEFAULT '[]';
  ALTER TABLE sandboxes ADD COLUMN has_quotas_cores TEXT NOT NULL DEFAULT 'false';
)";

// The second is JSON.
constexpr const char* kToFormat7 = R"(
  ALTER TABLE sandboxes ADD COLUMN rollout TEXT NOT NULL DEFAULT '';
  ALTER TABLE sandboxes ADD COLUMN is_worker TEXT NOT NULL DEFAULT 'false';
  CREATE INDEX sandboxes_by_rollout ON sandboxes (rollout) WHERE rollout != '';
)";

// Both are JSON.
constexpr const char* kToFormat8 = R"(
  ALTER TABLE sandboxes ADD COLUMN movable TEXT NOT NULL DEFAULT 'false';
  ALTER TABLE sandboxes ADD COLUMN node_labels TEXT NOT NULL DEFAULT '{}';
)";

// All are JSON.
constexpr const char* kToFormat9 = R"(
  ALTER TABLE sandboxes ADD COLUMN nested_namespaces TEXT NOT NULL DEFAULT 'false';
  ALTER TABLE sandboxes ADD COLUMN stops_with_main TEXT NOT NULL DEFAULT 'false';
  ALTER TABLE sandboxes ADD COLUMN output_grace TEXT NOT NULL DEFAULT '0';
  ALTER TABLE sandboxes ADD COLUMN course TEXT NOT NULL DEFAULT '{}';
  ALTER TABLE sandboxes ADD COLUMN start TEXT NOT NULL DEFAULT 'null';
)";

// The format is that of the data directory's layout as well as of these tables.
constexpr std::array kSteps{kSchema,    kToFormat2, kToFormat3, kToFormat4, kToFormat5,
                            kToFormat6, kToFormat7, kToFormat8, kToFormat9};

// A node that doesn't know a table is none the worse for it, so these need no new format.
constexpr const char* kLaterTables = R"(
  CREATE TABLE IF NOT EXISTS precedents (sandbox TEXT, hash INTEGER, PRIMARY KEY (sandbox, hash)) STRICT, WITHOUT ROWID;
  CREATE TRIGGER IF NOT EXISTS forget_precedents AFTER UPDATE OF ended_at ON sandboxes
    BEGIN DELETE FROM precedents WHERE sandbox = new.id; END;
)";

}  // namespace

void prepare_schema(sql::Database& database, const std::string& path) {
  const auto found = database.query("PRAGMA user_version").value<uint64_t>();
  if (found > kSteps.size()) {
    throw Error(Code::unreadable_data,
                fmt::format("{} has format {}, and this dsec reads format {}; use a newer dsec", path, found,
                            kSteps.size()));
  }
  if (found < kSteps.size()) {
    database.transaction([&] {
      for (size_t step = found; step < kSteps.size(); ++step) database.execute(kSteps.at(step));
      if (found == 0) database.query("INSERT INTO node VALUES (?)").bind(random_hex(4)).step();
      database.execute(fmt::format("PRAGMA user_version = {}", kSteps.size()));
    });
  }
  database.execute(kLaterTables);
}

}  // namespace dsec::node
