#include "store/survey.h"

#include "base/text.h"
#include "digest/sha256.h"
#include "store/parcel_files.h"
#include "store/record.h"

namespace dsec::store {
namespace {

constexpr int64_t kTemporaryLife = 3600;

template <typename Take>
void each_record(Objects& objects, const std::vector<Listed>& listed, const std::stop_token& stop,
                 Take take) {
  std::vector<std::optional<Record>> records = read_records(objects, listed, stop);
  for (size_t index = 0; index < listed.size(); ++index) {
    if (records[index]) take(listed[index], *records[index]);
  }
}

// Of those whose keys have a pack's id second.
std::vector<Dependent> with_their_packs(const std::vector<Listed>& listed) {
  std::vector<Dependent> found;
  for (const Listed& object : listed) {
    const std::string_view id = split(object.key, '/').at(1);
    if (is_sha256_hex(id)) found.push_back({object, {std::string(id)}});
  }
  return found;
}

}  // namespace

Needs find_needs(Objects& objects, int64_t now, const std::stop_token& stop) {
  Needs needs;
  for (const std::string directory : {"notices", "claims", "holds"}) {
    each_record(objects, objects.list(directory), stop, [&](const Listed& object, const Record& record) {
      if (record.has_expired(object, now)) return needs.expired.push_back(object);
      if (directory == "notices") return;
      for (const std::string& pack : record.entry.packs) {
        needs.packs.insert(pack);
        if (directory == "claims") needs.claimed.insert(pack);
        if (directory == "holds") needs.holders.emplace(pack, split(object.key, '/').at(1));
      }
    });
  }
  // Names come last, because a publisher drops its claim only after it has written its name.
  each_record(objects, list_hashed(objects, "names"), stop,
              [&](const Listed& /*object*/, const Record& record) {
                needs.packs.insert(record.entry.packs.begin(), record.entry.packs.end());
                needs.named.insert(record.entry.packs.begin(), record.entry.packs.end());
                for (std::string& key : index_keys(record.entry)) needs.index_keys.insert(std::move(key));
              });
  return needs;
}

Survey survey(Objects& objects, int64_t now, const std::stop_token& stop) {
  Survey found;
  found.packs = with_their_packs(list_hashed(objects, "packs"));
  found.records = with_their_packs(objects.list("traces"));
  std::vector<Listed> records = list_hashed(objects, "digests", 2);
  for (Listed& conversion : list_hashed(objects, "layers")) records.push_back(std::move(conversion));
  found.uploads = objects.uploads();
  found.needs = find_needs(objects, now, stop);

  // A claim comes before its upload, so one that was missing afterwards is over.
  std::erase_if(found.uploads, [&](const Upload& upload) {
    const std::string id = upload.key.substr(upload.key.find('/') + 1);
    return !is_sha256_hex(id) || found.needs.claimed.contains(id);
  });
  std::erase_if(records, [&](const Listed& object) { return found.needs.index_keys.contains(object.key); });
  each_record(objects, records, stop, [&](const Listed& object, const Record& record) {
    found.records.push_back({object, record.entry.packs});
  });
  found.temporaries = list_hashed(objects, "tmp");
  std::erase_if(found.temporaries,
                [&](const Listed& object) { return now <= object.written_at + kTemporaryLife; });
  for (Listed& object : objects.list(kParcelsDirectory)) {
    if (now > object.written_at + kParcelLife) found.temporaries.push_back(std::move(object));
  }
  return found;
}

}  // namespace dsec::store
