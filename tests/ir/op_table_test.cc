#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_split.h"
#include "embedded/OnnxSignatures.h"
#include "embedded/RuntimeSignatures.h"
#include "gtest/gtest.h"
#include "ir/ops/op_info.h"

namespace dtypefix {
namespace {

// A domain and an operator type.
using OperatorName = std::pair<std::string_view, std::string_view>;

std::set<OperatorName> ListOperatorsWithSignatures() {
  std::set<OperatorName> operators;
  for (const std::string_view table : {embedded::OnnxSignatures(), embedded::RuntimeSignatures()}) {
    for (const std::string_view row : absl::StrSplit(table, '\n')) {
      const OperatorName name = absl::StrSplit(row, '\t');
      if (!row.starts_with('#') && !name.second.empty()) operators.insert(name);
    }
  }
  return operators;
}

TEST(OpTable, EveryOperatorWithASignatureHasARow) {
  const std::set<OperatorName> operators = ListOperatorsWithSignatures();
  ASSERT_TRUE(operators.contains({"", "Add"}) && operators.contains({"com.microsoft", "Gelu"}));
  for (const auto& [domain, op_type] : operators) {
    EXPECT_NE(FindOpKind(domain, op_type), OpKind::kUnknown)
        << "add a row for " << domain << "." << op_type << " to ir/ops/op_table.inc";
  }
}

TEST(OpTable, EveryRowNamesADistinctOperatorWithASignature) {
  const std::set<OperatorName> operators = ListOperatorsWithSignatures();
  for (int index = 1; index < kOpKindCount; ++index) {
    const auto kind = static_cast<OpKind>(index);
    const OpInfo& info = GetOpInfo(kind);
    EXPECT_TRUE(operators.contains({info.domain, info.op_type}))
        << info.domain << "." << info.op_type << " has no signature";
    EXPECT_EQ(FindOpKind(info.domain, info.op_type), kind)
        << info.domain << "." << info.op_type << " has two rows";
  }
}

TEST(OpTable, LookupRequiresTheDomainAndTheExactName) {
  EXPECT_EQ(FindOpKind("", "Add"), OpKind::kAdd);
  EXPECT_EQ(FindOpKind("", "add"), OpKind::kUnknown);
  EXPECT_EQ(FindOpKind("custom", "Add"), OpKind::kUnknown);
}

}  // namespace
}  // namespace dtypefix
