#include "ir/tensors/blocks.h"

#include <sched.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/files/errors.h"
#include "ir/files/mapped_file.h"
#include "ir/files/read_buffer.h"
#include "ir/tensors/elements.h"
#include "ir/tensors/typed_fields.h"

namespace dtypefix {
namespace {

// A block and its converted form fit in a core's L2 cache.
constexpr int64_t kBlockElements = int64_t{1} << 17;
// The minimum work that amortises starting a thread.
constexpr int64_t kElementsPerThread = 2 * kBlockElements;
// Memory bandwidth limits the speed-up from more threads.
constexpr int kMaxThreads = 32;
// Reading a mapping is quicker than a system call, but its pages stay in the process's memory.
constexpr size_t kMaxMappedReadSize = 4096;

int CountUsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::min(CPU_COUNT(&cores), kMaxThreads)
                                                         : kMaxThreads;
}

class Buffer {
 public:
  char* Reserve(size_t size) {
    if (size > size_) bytes_ = std::make_unique_for_overwrite<char[]>(size_ = size);
    return bytes_.get();
  }

 private:
  std::unique_ptr<char[]> bytes_;
  size_t size_ = 0;
};

class BlockQueue {
 public:
  explicit BlockQueue(std::span<const Tensor* const> tensors) : tensors_(tensors) {}

  void ProcessBlocks(absl::FunctionRef<absl::Status(const Block&)> visit) {
    ReadBuffer stored;
    Buffer converted;
    while (const std::optional<Task> task = PopTask()) {
      const Tensor& tensor = *tensors_[task->tensor];
      const size_t count = std::min(kBlockElements, tensor.element_count - task->first_element);
      const size_t width = GetByteWidth(tensor.stored_dtype);
      const std::string_view data = task->decoded != nullptr ? *task->decoded : tensor.raw;
      std::string_view bytes = data.substr(task->first_element * width, count * width);
      if (tensor.file != nullptr &&
          (bytes.size() > kMaxMappedReadSize || tensor.file->is_large())) {
        bytes = stored.Read(*tensor.file, bytes);
      }
      if (HasPendingConversion(tensor)) {
        const size_t size = count * GetByteWidth(tensor.dtype);
        char* result = converted.Reserve(size);
        // NOLINTNEXTLINE(*-stringview-data-usage): `count` gives the size.
        ConvertElements(tensor.stored_dtype, bytes.data(), tensor.dtype, result, count,
                        tensor.saturate_at, tensor.scale_exponent);
        bytes = {result, size};
      }
      const absl::Status status =
          visit({task->tensor, task->first_element * GetBitWidth(tensor.dtype) / 8, bytes});
      if (!status.ok()) {
        const std::scoped_lock lock(mutex_);
        status_.Update(status);
      }
    }
  }

  const absl::Status& status() const { return status_; }

 private:
  struct Task {
    size_t tensor = 0;
    int64_t first_element = 0;
    std::shared_ptr<const std::string> decoded;  // The data of an undecoded tensor.
  };

  std::optional<Task> PopTask() {
    const std::scoped_lock lock(mutex_);
    while (next_.tensor < tensors_.size() &&
           next_.first_element >= tensors_[next_.tensor]->element_count) {
      next_ = {.tensor = next_.tensor + 1};
    }
    if (next_.tensor == tensors_.size()) return std::nullopt;
    if (next_.first_element == 0 && tensors_[next_.tensor]->undecoded)
      DecodeTensor(*tensors_[next_.tensor]);
    if (!status_.ok()) return std::nullopt;
    Task task = next_;
    next_.first_element += kBlockElements;
    return task;
  }

  void DecodeTensor(const Tensor& tensor) {
    next_.decoded = std::make_shared<const std::string>(DecodeTypedFields(tensor));
    if (std::ssize(*next_.decoded) == GetByteSize(tensor, tensor.stored_dtype)) return;
    status_.Update(absl::InvalidArgumentError(
        absl::StrCat("tensor ", QuoteName(tensor.name),
                     " has a value count that differs from its shape; export the model again")));
  }

  const std::span<const Tensor* const> tensors_;
  std::mutex mutex_;
  Task next_;
  absl::Status status_;
};

}  // namespace

absl::Status ForEachBlock(std::span<const Tensor* const> tensors,
                          absl::FunctionRef<absl::Status(const Block&)> visit) {
  int64_t element_count = 0;
  for (const Tensor* tensor : tensors) element_count += tensor->element_count;
  const int64_t useful_thread_count = element_count / kElementsPerThread;
  const int64_t thread_count =
      useful_thread_count > 1 ? std::min<int64_t>(useful_thread_count, CountUsableCores()) : 1;

  BlockQueue queue(tensors);
  std::vector<std::jthread> workers;
  for (int64_t i = 1; i < thread_count; ++i)
    workers.emplace_back([&] { queue.ProcessBlocks(visit); });
  queue.ProcessBlocks(visit);
  workers.clear();
  return queue.status();
}

}  // namespace dtypefix
