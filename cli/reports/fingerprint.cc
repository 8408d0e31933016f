#include "cli/reports/fingerprint.h"

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace dtypefix {
namespace {

// FNV-1a. The keys are stored, and neither std::hash nor absl::Hash is stable across runs.
std::string ComputeDigest(std::initializer_list<std::string_view> parts) {
  uint64_t hash = 0xcbf29ce484222325;
  const auto mix = [&hash](uint8_t byte) { hash = (hash ^ byte) * 0x100000001b3; };
  for (const std::string_view part : parts) {
    for (const char byte : part) mix(byte);
    mix(0);
  }
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

// "val_12" and "val" give "val"; "layers.3.weight" gives "layers.weight".
std::string RemoveDigits(std::string_view name) {
  std::string stem;
  for (const char character : name) {
    if (!absl::ascii_isdigit(character)) {
      stem += character;
    } else if (stem.ends_with('_') || stem.ends_with('.')) {
      stem.pop_back();
    }
  }
  return stem;
}

Occurrence MakeOccurrence(const Finding& finding, const Site& site) {
  std::string subject = site.op_type.empty() ? RemoveDigits(site.value) : site.op_type;
  return {ComputeDigest({finding.rule, finding.variant, finding.types, site.module, subject}),
          site.module, std::move(subject)};
}

}  // namespace

std::vector<Occurrence> GetOccurrences(const Finding& finding) {
  if (finding.sites.empty()) return {MakeOccurrence(finding, Site())};
  std::vector<Occurrence> occurrences;
  occurrences.reserve(finding.sites.size());
  for (const Site& site : finding.sites) occurrences.push_back(MakeOccurrence(finding, site));
  return occurrences;
}

}  // namespace dtypefix
