#include "cli/jobs/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace dtypefix {

size_t GetWorkerCount() { return std::max(std::thread::hardware_concurrency(), 1U); }

void ForEachJob(std::span<Job* const> jobs, absl::FunctionRef<absl::Status(Job&)> work) {
  std::atomic<size_t> next = 0;
  const auto run_worker = [&] {
    for (size_t i = next++; i < jobs.size(); i = next++) {
      FileReport& report = jobs[i]->report;
      if (!report.IsProcessed()) continue;
      try {
        report.error = work(*jobs[i]);
      } catch (const std::exception& exception) {
        report.error = absl::InternalError(exception.what());
      }
    }
  };
  std::vector<std::jthread> threads;
  while (threads.size() + 1 < std::min(jobs.size(), GetWorkerCount())) {
    threads.emplace_back(run_worker);
  }
  run_worker();
}

}  // namespace dtypefix
