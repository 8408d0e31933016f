#include "passes/targets/target.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "built_in_target_names.h"
#include "passes/targets/built_in_targets.h"
#include "passes/targets/runtime_target.h"

namespace dtypefix {
namespace {

class SpecificationTarget final : public Target {
 public:
  std::string_view name() const override { return "onnx"; }
  Support Supports(const Model& /*model*/, const Node& /*node*/,
                   NodeTypes /*types*/) const override {
    return Support::kNative;
  }
};

class TargetList final : public Target {
 public:
  explicit TargetList(std::vector<std::shared_ptr<const Target>> members)
      : members_(std::move(members)) {
    for (const auto& member : members_) {
      absl::StrAppend(&name_, name_.empty() ? "" : ",", member->name());
    }
  }

  std::string_view name() const override { return name_; }

  Support Supports(const Model& model, const Node& node, NodeTypes types) const override {
    Support worst = Support::kNative;
    for (const auto& member : members_) {
      const Support support = member->Supports(model, node, types);
      // Other types would help this member, even if another lacks the operator.
      if (support == Support::kFails) return support;
      worst = std::max(worst, support);
    }
    return worst;
  }

  std::vector<const RuntimeTarget*> GetRuntimes() const override {
    std::vector<const RuntimeTarget*> runtimes;
    for (const auto& member : members_) runtimes.append_range(member->GetRuntimes());
    return runtimes;
  }

 private:
  std::vector<std::shared_ptr<const Target>> members_;
  std::string name_;
};

absl::StatusOr<KernelTable> ReadKernelTable(std::string_view path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) {
    return absl::InvalidArgumentError(
        absl::StrCat("unknown target '", path, "': use ",
                     absl::StrReplaceAll(kBuiltInTargetNames, {{"|", ", "}}),
                     ", or the path of a kernel table"));
  }
  const std::ifstream file{std::string(path), std::ios::binary};
  if (!file) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
  std::ostringstream text;
  text << file.rdbuf();
  return KernelTable::Parse(text.view(), path);
}

}  // namespace

CurrentTypes::CurrentTypes(const Node& node) {
  const auto get_type = [](const Value* value) { return value != nullptr ? value->type : Type(); };
  for (const Use& use : node.inputs) inputs_.push_back(get_type(use.value));
  for (const Value* value : node.outputs) outputs_.push_back(get_type(value));
}

Support Target::Supports(const Model& model, const Node& node) const {
  return Supports(model, node, CurrentTypes(node).view());
}

absl::StatusOr<std::shared_ptr<const Target>> LoadTarget(std::string_view name) {
  std::string normalized_name = absl::AsciiStrToLower(name);
  std::ranges::replace(normalized_name, '_', '-');
  if (normalized_name == "onnx") return std::make_shared<SpecificationTarget>();
  if (auto built_in = FindBuiltInTarget(normalized_name)) return built_in;
  ABSL_ASSIGN_OR_RETURN(const KernelTable table, ReadKernelTable(name));
  return std::make_shared<RuntimeTarget>(name, std::span(&table, 1), ProviderPolicy::kPreferFirst);
}

absl::StatusOr<std::shared_ptr<const Target>> LoadTargets(std::span<const std::string> names) {
  std::vector<std::shared_ptr<const Target>> members;
  for (const std::string& name : names) {
    ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const Target> member, LoadTarget(name));
    if (!std::ranges::contains(members, member->name(), &Target::name)) {
      members.push_back(std::move(member));
    }
  }
  if (members.size() == 1) return members.front();
  return std::make_shared<TargetList>(std::move(members));
}

}  // namespace dtypefix
