#include "passes/rule_files/yaml_reader.h"

#include <cmath>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "passes/framework/spelling_suggestion.h"

namespace dtypefix {

std::string YamlNode::FormatPosition(Position position) const {
  return absl::StrCat(file_ == nullptr ? "" : *file_, ":", position.line, ":", position.column);
}

std::string YamlNode::FormatLocation() const { return FormatPosition(position_); }
std::string YamlNode::FormatKeyLocation() const {
  return FormatPosition(key_.empty() ? position_ : key_position_);
}

absl::Status YamlNode::MakeError(std::string_view message) const {
  return absl::InvalidArgumentError(absl::StrCat(FormatLocation(), ": ", message));
}

absl::Status YamlNode::MakeKeyError(std::string_view message) const {
  return absl::InvalidArgumentError(absl::StrCat(FormatKeyLocation(), ": ", message));
}

absl::Status YamlNode::MakeErrorAtLine(int line, std::string_view message) const {
  if (!is_block_) return MakeError(message);
  constexpr int kDefaultIndent = 2;
  return absl::InvalidArgumentError(
      absl::StrCat(FormatPosition({line, key_position_.column + kDefaultIndent}), ": ", message));
}

absl::Status YamlNode::MakeTypeError(std::string_view expected) const {
  std::string found = "nothing";
  if (is_scalar()) found = absl::StrCat("'", text_.substr(0, text_.find('\n')).substr(0, 60), "'");
  if (is_list()) found = "a list";
  if (is_map()) found = "a map";
  const std::string context = key_.empty() ? "" : absl::StrCat(" for '", key_, "'");
  return MakeError(absl::StrCat("expected ", expected, context, ", but found ", found));
}

absl::Status YamlNode::CheckKeys(std::span<const std::string_view> known) const {
  ABSL_ASSIGN_OR_RETURN(const std::span<const YamlNode> entries, GetEntries());
  for (const YamlNode& entry : entries) {
    if (!std::ranges::contains(known, entry.key_)) {
      return entry.MakeKeyError(FormatUnknownName("key", entry.key_, known));
    }
  }
  return absl::OkStatus();
}

absl::Status YamlNode::CheckVersion(int newest) const {
  const YamlNode* version = Find("version");
  if (version == nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const int64_t number, version->AsInt());
  if (number < 1) return version->MakeError("'version' must be at least 1");
  if (number <= newest) return absl::OkStatus();
  return version->MakeError(absl::StrCat("the file has version ", number,
                                         ", and this release reads ", newest,
                                         " at most; upgrade onnx-dtypefix"));
}

const YamlNode* YamlNode::Find(std::string_view key) const {
  if (!is_map()) return nullptr;
  const auto found = std::ranges::find(children_, key, &YamlNode::key_);
  return found == children_.end() ? nullptr : &*found;
}

absl::StatusOr<const YamlNode*> YamlNode::Require(std::string_view key) const {
  if (const YamlNode* value = Find(key)) return value;
  return MakeError(absl::StrCat("the key '", key, "' is missing"));
}

absl::StatusOr<std::span<const YamlNode>> YamlNode::GetEntries() const {
  if (!is_map() && !is_null()) return MakeTypeError("'key: value' pairs");
  return std::span(children_);
}

std::span<const YamlNode> YamlNode::GetItems() const {
  if (is_list() || is_null()) return children_;
  return {this, 1};
}

absl::StatusOr<std::string> YamlNode::AsString() const {
  if (is_map()) return MakeTypeError("text (quote it if it contains '{' or ': ')");
  if (!is_scalar()) return MakeTypeError("text");
  return text_;
}

absl::StatusOr<std::vector<std::string>> YamlNode::AsStrings() const {
  std::vector<std::string> strings;
  for (const YamlNode& item : GetItems()) {
    ABSL_ASSIGN_OR_RETURN(strings.emplace_back(), item.AsString());
  }
  return strings;
}

absl::StatusOr<bool> YamlNode::AsBool() const {
  bool value = false;
  if (!absl::SimpleAtob(text_, &value)) return MakeTypeError("true or false");
  return value;
}

absl::StatusOr<int64_t> YamlNode::AsInt() const {
  int64_t value = 0;
  if (!absl::SimpleAtoi(text_, &value)) return MakeTypeError("an integer");
  return value;
}

absl::StatusOr<double> YamlNode::AsNumber() const {
  if (absl::EqualsIgnoreCase(text_, ".inf")) return HUGE_VAL;
  if (absl::EqualsIgnoreCase(text_, "-.inf")) return -HUGE_VAL;
  double value = 0;
  if (!absl::SimpleAtod(text_, &value) || std::isnan(value)) return MakeTypeError("a number");
  return value;
}

absl::StatusOr<size_t> YamlNode::AsChoice(std::span<const std::string_view> choices) const {
  ABSL_RETURN_IF_ERROR(AsString().status());
  for (size_t index = 0; index < choices.size(); ++index) {
    if (absl::EqualsIgnoreCase(text_, choices[index])) return index;
  }
  return MakeError(FormatUnknownName(key_.empty() ? "value" : key_, text_, choices));
}

absl::StatusOr<DType> YamlNode::AsElementType() const {
  if (!is_scalar()) return MakeTypeError("a type such as float16");
  if (const std::optional<DType> type = ParseDType(text_)) return *type;
  std::vector<std::string_view> names;
  for (int number = 1; number < kDTypeCount; ++number) {
    names.push_back(NameOf(ToDType(number)));
  }
  const bool has_hint = !SuggestSpelling(text_, names).empty();
  return MakeError(absl::StrCat(FormatUnknownName("type", text_, names),
                                has_hint ? "" : "; expected a name such as float16 or int64"));
}

}  // namespace dtypefix
