#include "cli/baseline/baseline.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cli/reports/diagnostic_format.h"
#include "cli/reports/fingerprint.h"
#include "cli/reports/json.h"
#include "cli/support/paths.h"
#include "cli/terminal/escape.h"
#include "ir/io/pending_file.h"

namespace dtypefix {
namespace {

constexpr int kVersion = 2;

BaselineEntry ParseEntry(const Json& json, int version) {
  const auto get_string = [&json](const char* key) { return json.at(key).get<std::string>(); };
  BaselineEntry entry = {.rule = get_string("rule"),
                         .module = get_string("module"),
                         .subject = get_string("subject"),
                         .count = json.at("count").get<int64_t>()};
  if (version == 1) {
    entry.types = ExtractTypeNames(get_string("gist"));
    entry.is_directory_finding = json.value("folder", false);
    entry.is_migrated = true;
  } else {
    entry.variant = get_string("variant");
    entry.types = get_string("types");
    entry.is_directory_finding = json.value("directory", false);
    entry.is_migrated = json.value("migrated", false);
  }
  return entry;
}

Json EncodeEntry(const std::string& key, const BaselineEntry& entry) {
  Json json;
  json["key"] = key;
  json["rule"] = entry.rule;
  json["variant"] = entry.variant;
  json["types"] = entry.types;
  json["module"] = entry.module;
  json["subject"] = entry.subject;
  json["count"] = entry.count;
  if (entry.is_directory_finding) json["directory"] = true;
  if (entry.is_migrated) json["migrated"] = true;
  return json;
}

// A message may name only some of a finding's types, or a type that no field of the finding has.
bool IsSubsetOrSuperset(std::string_view left_types, std::string_view right_types) {
  const std::set<std::string_view> left = absl::StrSplit(left_types, ',', absl::SkipEmpty());
  const std::set<std::string_view> right = absl::StrSplit(right_types, ',', absl::SkipEmpty());
  return std::ranges::includes(left, right) || std::ranges::includes(right, left);
}

// The counts of one model's entries that no occurrence has matched yet.
class UnmatchedEntries {
 public:
  explicit UnmatchedEntries(Baseline::Entries entries) : entries_(std::move(entries)) {
    for (auto& [key, entry] : entries_) {
      if (entry.is_migrated) migrated_[{entry.rule, entry.module, entry.subject}].push_back(&entry);
    }
  }

  // Decrements the count of an entry that matches `occurrence`. Returns false if there is none.
  bool ConsumeMatch(const Finding& finding, const Occurrence& occurrence) {
    const auto found = entries_.find(occurrence.key);
    BaselineEntry* entry = found != entries_.end() && found->second.count > 0
                               ? &found->second
                               : FindMigratedMatch(finding, occurrence);
    if (entry != nullptr) --entry->count;
    return entry != nullptr;
  }

  const Baseline::Entries& entries() const { return entries_; }

 private:
  // Prefers an entry with exactly the finding's types.
  BaselineEntry* FindMigratedMatch(const Finding& finding, const Occurrence& occurrence) const {
    const auto candidates = migrated_.find({finding.rule, occurrence.module, occurrence.subject});
    if (candidates == migrated_.end()) return nullptr;
    BaselineEntry* match = nullptr;
    for (BaselineEntry* entry : candidates->second) {
      if (entry->count <= 0) continue;
      if (entry->types == finding.types) return entry;
      if (match == nullptr && IsSubsetOrSuperset(entry->types, finding.types)) match = entry;
    }
    return match;
  }

  Baseline::Entries entries_;
  // By rule, module and subject.
  std::map<std::array<std::string_view, 3>, std::vector<BaselineEntry*>> migrated_;
};

}  // namespace

absl::Status Baseline::Read() {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path_.c_str(), "rb"),
                                                             std::fclose);
  if (file == nullptr) return absl::ErrnoToStatus(errno, "cannot read " + path_.native());
  try {
    const Json json = Json::parse(file.get());
    const int version = json.at("version").get<int>();
    if (version < 1 || version > kVersion) {
      return absl::InvalidArgumentError(
          absl::StrCat(path_.native(), ": this release reads baselines of versions 1 to ", kVersion,
                       ", not ", version, "; upgrade, or delete the file and record it again"));
    }
    for (const auto& [model, list] : json.at("models").get_ref<const Json::object_t&>()) {
      for (const Json& entry : list.get_ref<const Json::array_t&>()) {
        models_[model][entry.at("key").get<std::string>()] = ParseEntry(entry, version);
      }
    }
  } catch (const Json::exception& exception) {
    const std::string_view what = exception.what();
    return absl::InvalidArgumentError(
        absl::StrCat(path_.native(), " is not a baseline (", what.substr(what.find(' ') + 1),
                     "); name another file, or delete it and record it again"));
  }
  return absl::OkStatus();
}

absl::Status Baseline::Write() const {
  Json json;
  json["version"] = kVersion;
  Json& models = json["models"] = Json::object();
  for (const auto& [model, entries] : models_) {
    std::vector<std::pair<std::string, BaselineEntry>> sorted(entries.begin(), entries.end());
    std::ranges::stable_sort(sorted, {}, [](const auto& item) {
      return std::tie(item.second.rule, item.second.module, item.second.subject);
    });
    for (const auto& [key, entry] : sorted) models[model].push_back(EncodeEntry(key, entry));
  }
  const std::string text = SerializeJson(json);
  const FileContent content = {.extents = {{.bytes = text}}, .size = std::ssize(text)};
  ABSL_ASSIGN_OR_RETURN(const auto file, PendingFile::Write(path_, content, [](int64_t) {}));
  file->CopyAccessFrom(path_);
  ABSL_RETURN_IF_ERROR(file->Sync());
  return file->Publish();
}

std::string Baseline::GetModelName(const FileReport& file) const {
  return EscapeControlCharacters(MakeAbsolutePath(file.path)
                                     .lexically_relative(MakeAbsolutePath(path_).parent_path())
                                     .native());
}

void Baseline::RecordFindings(const FileReport& file) {
  Entries& entries = models_[GetModelName(file)];
  std::erase_if(entries, [&](const auto& item) {
    return file.in_directory || !item.second.is_directory_finding;
  });
  for (const Finding& finding : file.outcome.findings) {
    const bool is_directory_finding =
        (file.differs_from_directory && finding.kind == Kind::kUniformity) ||
        (file.in_directory && finding.variant == kPartsVariant);
    for (const auto& [key, module, subject] : GetOccurrences(finding)) {
      ++entries
            .try_emplace(key, finding.rule, finding.variant, finding.types, module, subject, 0,
                         is_directory_finding)
            .first->second.count;
    }
  }
}

void Baseline::RemoveDeletedModels(const std::filesystem::path& directory) {
  std::erase_if(models_, [&](const auto& model) {
    const std::filesystem::path path = MakeAbsolutePath(path_.parent_path() / model.first);
    std::error_code ignored;
    return IsLexicallyUnder(path, directory) && !exists(path, ignored);
  });
}

void Baseline::FilterFindings(FileReport& file) const {
  const auto model = models_.find(GetModelName(file));
  if (model == models_.end()) return;
  UnmatchedEntries unmatched(model->second);
  std::vector<Finding> remaining;
  for (Finding& finding : file.outcome.findings) {
    const std::vector<Occurrence> occurrences = GetOccurrences(finding);
    std::vector<size_t> new_indices;
    for (size_t i = 0; i < occurrences.size(); ++i) {
      if (!unmatched.ConsumeMatch(finding, occurrences[i])) new_indices.push_back(i);
    }
    if (new_indices.empty() &&
        (file.mode == Mode::kCheck || finding.fix.state != Fix::State::kApplied)) {
      ++file.baselined;
      continue;
    }
    if (!new_indices.empty() && new_indices.size() < occurrences.size()) {
      // The report points at the first site.
      std::swap(finding.sites.front(), finding.sites[new_indices.front()]);
      finding.notes.push_back(absl::StrCat("the baseline has ",
                                           occurrences.size() - new_indices.size(), " of these ",
                                           occurrences.size(), " occurrences"));
    }
    remaining.push_back(std::move(finding));
  }
  file.outcome.findings = std::move(remaining);
  const auto stale_count = std::ranges::count_if(unmatched.entries(), [&](const auto& item) {
    return item.second.count > 0 && (file.in_directory || !item.second.is_directory_finding);
  });
  if (stale_count > 0) {
    file.notes.push_back(
        absl::StrCat("the baseline has ", FormatCount(stale_count, "finding"),
                     " that this run does not report; --update-baseline prunes it"));
  }
}

}  // namespace dtypefix
