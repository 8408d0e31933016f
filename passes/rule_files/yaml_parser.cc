// Builds YamlNode trees from yaml-cpp's events, with limits on size and depth.
#include <cerrno>
#include <fstream>
#include <spanstream>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "passes/rule_files/yaml_reader.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/exceptions.h"
#include "yaml-cpp/parser.h"

namespace dtypefix {
namespace {

constexpr size_t kMaxBytes = 1 << 20;
constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxValues = 100'000;
constexpr size_t kMaxExpandedBytes = 8 * kMaxBytes;

// Names the invisible character, if any, that likely caused a syntax error.
std::string_view GetSyntaxHint(std::string_view text, const YAML::Mark& mark) {
  const size_t start = std::min<size_t>(mark.pos - mark.column, text.size());
  const std::string_view line = text.substr(start, text.find('\n', start) - start);
  if (line.contains('\t')) return "; indent with spaces, not tabs";
  if (line.contains("\xC2\xA0")) return "; the line holds a no-break space";
  if (text.substr(0, start).contains(":\xC2\xA0"))
    return "; an earlier key is followed by a no-break space";
  if (line.starts_with("```")) return "; remove the Markdown fence";
  if (absl::StripSuffix(line, "\r").contains('\r')) return "; end lines with LF or CRLF, not CR";
  return "";
}

}  // namespace

// yaml-cpp stops only for an exception, so that is how the builder rejects a document.
class YamlTreeBuilder final : public YAML::EventHandler {
 public:
  YamlTreeBuilder(std::string_view text, std::string_view file)
      : text_(text), file_(std::make_shared<const std::string>(file)) {
    root_.file_ = file_;
  }

  YamlNode TakeRoot() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override { ++document_count_; }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    AddNode(CreateNode(YamlNode::Type::kNull, mark), mark, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw YAML::ParserException(mark, "an alias contains itself");
    AddNode(CopyNode(found->second, mark), mark, YAML::NullAnchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    YamlNode node = CreateNode(YamlNode::Type::kScalar, mark);
    node.text_ = value;
    node.is_block_ = std::cmp_less(mark.pos, text_.size()) && text_[mark.pos] == '|';
    AddNode(std::move(node), mark, anchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open_nodes_.push_back({CreateNode(YamlNode::Type::kList, mark), mark, anchor});
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open_nodes_.push_back({CreateNode(YamlNode::Type::kMap, mark), mark, anchor});
  }
  void OnSequenceEnd() override { CloseNode(); }
  void OnMapEnd() override { CloseNode(); }

 private:
  struct OpenNode {
    YamlNode node;
    YAML::Mark mark;
    YAML::anchor_t anchor;
    std::optional<YamlNode> key;  // Waits for its value.
    absl::flat_hash_set<std::string> keys;
  };

  void CheckLimits(const YamlNode& node, size_t depth, const YAML::Mark& mark) {
    byte_count_ += node.text_.size() + node.key_.size();
    if (depth > kMaxDepth) throw YAML::ParserException(mark, "nested deeper than 32 levels");
    if (++value_count_ > kMaxValues || byte_count_ > kMaxExpandedBytes) {
      throw YAML::ParserException(mark, "more than 100,000 values or 8 MiB, counting aliases");
    }
    for (const YamlNode& child : node.children_) CheckLimits(child, depth + 1, mark);
  }

  YamlNode CopyNode(const YamlNode& node, const YAML::Mark& mark) {
    CheckLimits(node, open_nodes_.size(), mark);
    return node;
  }

  YamlNode CreateNode(YamlNode::Type type, const YAML::Mark& mark) {
    if (document_count_ > 1 && type != YamlNode::Type::kNull) {
      throw YAML::ParserException(mark, "a second document starts here; keep one in each file");
    }
    YamlNode node;
    node.file_ = file_;
    node.type_ = type;
    node.position_ = {mark.line + 1, mark.column + 1};
    CheckLimits(node, open_nodes_.size(), mark);
    return node;
  }

  void CloseNode() {
    OpenNode closed = std::move(open_nodes_.back());
    open_nodes_.pop_back();
    AddNode(std::move(closed.node), closed.mark, closed.anchor);
  }

  void AddNode(YamlNode node, const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = CopyNode(node, mark);
    if (open_nodes_.empty()) {
      if (document_count_ == 1) root_ = std::move(node);
    } else if (open_nodes_.back().node.is_list()) {
      open_nodes_.back().node.children_.push_back(std::move(node));
    } else {
      AddToMap(open_nodes_.back(), std::move(node), mark);
    }
  }

  static void AddToMap(OpenNode& map, YamlNode node, const YAML::Mark& mark) {
    if (!map.key) {
      if (!node.is_scalar()) throw YAML::ParserException(mark, "a key must be plain text");
      if (!map.keys.insert(node.text_).second) {
        throw YAML::ParserException(mark, absl::StrCat("duplicate key '", node.text_, "'"));
      }
      map.key = std::move(node);
      return;
    }
    node.key_ = std::move(map.key->text_);
    node.key_position_ = map.key->position_;
    if (node.is_null()) node.position_ = node.key_position_;
    map.node.children_.push_back(std::move(node));
    map.key.reset();
  }

  std::string_view text_;
  std::shared_ptr<const std::string> file_;
  YamlNode root_;
  std::vector<OpenNode> open_nodes_;
  absl::flat_hash_map<YAML::anchor_t, YamlNode> anchors_;
  int document_count_ = 0;
  size_t value_count_ = 0;
  size_t byte_count_ = 0;
};

absl::StatusOr<YamlNode> YamlNode::Parse(std::string_view text, std::string_view file) {
  if (text.size() > kMaxBytes) {
    return absl::InvalidArgumentError(absl::StrCat(file, ": a YAML file may have 1 MiB at most"));
  }
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  YamlTreeBuilder builder(text, file);
  try {
    std::ispanstream stream{std::span<const char>(text)};
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    return absl::InvalidArgumentError(absl::StrCat(file, ":", error.mark.line + 1, ":",
                                                   error.mark.column + 1, ": bad YAML: ", error.msg,
                                                   GetSyntaxHint(text, error.mark)));
  }
  return builder.TakeRoot();
}

absl::StatusOr<std::string> ReadYamlText(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 8192> block;
  while (file && text.size() <= kMaxBytes) {
    file.read(block.data(), block.size());
    text.append(block.data(), file.gcount());
  }
  if (!file && !file.eof()) return absl::ErrnoToStatus(errno, path.string());
  return text;
}

absl::StatusOr<YamlNode> YamlNode::Load(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadYamlText(path));
  return Parse(text, path.string());
}

}  // namespace dtypefix
