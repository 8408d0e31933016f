#include "ir/model.h"

#include <sys/mman.h>

#include <algorithm>

namespace dtypefix {
namespace {

// Page faults are half the time of loading a large graph, so large blocks ask for huge pages.
class HugePageResource final : public std::pmr::memory_resource {
  static constexpr size_t kHugePage = size_t{2} << 20;

  static size_t AlignmentFor(size_t size, size_t alignment) {
    return size >= kHugePage ? kHugePage : alignment;
  }
  void* do_allocate(size_t size, size_t alignment) override {
    void* block = std::pmr::new_delete_resource()->allocate(size, AlignmentFor(size, alignment));
    if (size >= kHugePage) madvise(block, size, MADV_HUGEPAGE);
    return block;
  }
  void do_deallocate(void* block, size_t size, size_t alignment) override {
    std::pmr::new_delete_resource()->deallocate(block, size, AlignmentFor(size, alignment));
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

constinit HugePageResource huge_pages;
constexpr size_t kFirstBlockSize = size_t{64} << 10;

}  // namespace

Model::Model() : arena_(kFirstBlockSize, &huge_pages) {}
Model::~Model() = default;

bool Model::edited() const {
  return graph->edited || std::ranges::any_of(opsets, &OpsetImport::added) ||
         std::ranges::any_of(functions, [](const Function* each) { return each->body->edited; });
}

int64_t Model::GetOpsetVersion(const Graph& scope, std::string_view domain) const {
  if (scope.function != nullptr) {
    const auto& own = scope.function->opsets;
    const auto found = std::ranges::find(own, domain, &OpsetImport::domain);
    if (found != own.end()) return found->version;
  }
  const auto found = std::ranges::find(opsets, domain, &OpsetImport::domain);
  if (found != opsets.end()) return found->version;
  // Before IR 3 there were no imports.
  return ir_version < 3 && domain.empty() ? 1 : 0;
}

Node& Model::NewNode(Graph& owner, size_t input_count, size_t output_count) {
  Node& node = New<Node>();
  node.graph = &owner;
  node.id = node_count_++;
  node.inputs = NewArray<Use>(input_count);
  node.outputs = NewArray<Value*>(output_count);
  for (Use& use : node.inputs) use.node = &node;
  return node;
}

Value& Model::NewValue(Graph& owner, std::string_view name) {
  auto& value = New<Value>();
  value.graph = &owner;
  value.name = name;
  value.id = value_count();
  values_.push_back(&value);
  return value;
}

std::string_view Model::CopyString(std::string_view bytes) {
  const std::span<char> copy = NewArray<char>(bytes.size());
  std::ranges::copy(bytes, copy.begin());
  return {copy.data(), copy.size()};
}

}  // namespace dtypefix
