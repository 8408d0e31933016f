// Reads the YAML of rule files and configs. Every error starts with "file:line:column: ".
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/base/dtype.h"

namespace dtypefix {

// A map, a list, a scalar or null. It owns its children, and aliases are already expanded.
class YamlNode {
 public:
  // One document of at most 1 MiB, 32 levels and 100,000 values. Duplicate keys are rejected.
  static absl::StatusOr<YamlNode> Load(const std::filesystem::path& path);
  static absl::StatusOr<YamlNode> Parse(std::string_view text, std::string_view file);

  bool is_null() const { return type_ == Type::kNull; }
  bool is_scalar() const { return type_ == Type::kScalar; }
  bool is_list() const { return type_ == Type::kList; }
  bool is_map() const { return type_ == Type::kMap; }

  // Its key in the parent map; empty for the root and for a list's items.
  const std::string& key() const { return key_; }
  int line() const { return position_.line; }
  // The line on which a scalar's text starts: for a `|` block, the one after line().
  int text_line() const { return position_.line + (is_block_ ? 1 : 0); }
  // "file:line:column" of the value, and of its key.
  std::string FormatLocation() const;
  std::string FormatKeyLocation() const;
  absl::Status MakeError(std::string_view message) const;
  absl::Status MakeKeyError(std::string_view message) const;
  // For an error in one line of a scalar's text.
  absl::Status MakeErrorAtLine(int line, std::string_view message) const;

  // Fails unless it is a map, or empty, and has only these keys.
  absl::Status CheckKeys(std::span<const std::string_view> known) const;
  absl::Status CheckKeys(std::initializer_list<std::string_view> known) const {
    return CheckKeys(std::span(known.begin(), known.size()));
  }
  // Fails if the map's optional `version` is newer than `newest`. Call it before CheckKeys, since
  // a newer file may have newer keys.
  absl::Status CheckVersion(int newest = 1) const;
  // Null if the key is absent or this is not a map.
  const YamlNode* Find(std::string_view key) const;
  absl::StatusOr<const YamlNode*> Require(std::string_view key) const;

  // A map's values in file order, each with its key(). An empty value gives none.
  absl::StatusOr<std::span<const YamlNode>> GetEntries() const;
  // A list's items. Any other value counts as a list of one, and an empty value as a list of none.
  std::span<const YamlNode> GetItems() const;

  absl::StatusOr<std::string> AsString() const;
  absl::StatusOr<std::vector<std::string>> AsStrings() const;  // Of GetItems().
  absl::StatusOr<bool> AsBool() const;
  absl::StatusOr<int64_t> AsInt() const;
  absl::StatusOr<double> AsNumber() const;
  // The index of the value among `choices`, in any letter case.
  absl::StatusOr<size_t> AsChoice(std::span<const std::string_view> choices) const;
  absl::StatusOr<size_t> AsChoice(std::initializer_list<std::string_view> choices) const {
    return AsChoice(std::span(choices.begin(), choices.size()));
  }
  // A type's name in any spelling that ParseDType accepts.
  absl::StatusOr<DType> AsElementType() const;

 private:
  friend class YamlTreeBuilder;
  enum class Type : uint8_t { kNull, kScalar, kList, kMap };
  struct Position {
    int line = 1;
    int column = 1;
  };

  std::string FormatPosition(Position position) const;
  absl::Status MakeTypeError(std::string_view expected) const;

  std::shared_ptr<const std::string> file_;
  std::string key_;
  std::string text_;
  std::vector<YamlNode> children_;
  Position position_;
  Position key_position_;
  Type type_ = Type::kNull;
  bool is_block_ = false;
};

// A file's bytes, truncated just beyond expected YamlNode::Parse accepts.
absl::StatusOr<std::string> ReadYamlText(const std::filesystem::path& path);

}  // namespace dtypefix
