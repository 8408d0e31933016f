#include "cli/commands/html_output.h"

#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cli/jobs/directory_scan.h"
#include "cli/support/paths.h"
#include "ir/files/errors.h"
#include "ir/io/pending_file.h"

namespace dtypefix {

namespace fs = std::filesystem;

absl::Status CheckPagePath(const fs::path& path, bool is_input) {
  ABSL_RETURN_IF_ERROR(CheckOutputPath("--html", path));
  std::error_code ignored;
  const fs::file_status status = symlink_status(path, ignored);
  std::string_view reason;
  if (exists(status) && !is_regular_file(status)) reason = "it is not a regular file";
  if (HasModelExtension(path)) reason = "it has the extension of a model";
  if (is_input) reason = "it is the model or its data";
  if (reason.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("cannot write the page to ",
                                                    QuoteName(path.native()), ": ", reason,
                                                    "; name a file such as model.html"));
}

absl::Status WritePage(const fs::path& path, std::string_view page) {
  const FileContent content = {.extents = {{.bytes = page}}, .size = std::ssize(page)};
  ABSL_ASSIGN_OR_RETURN(const auto file, PendingFile::Write(path, content, [](int64_t) {}));
  file->CopyAccessFrom(path);
  return file->Publish();
}

}  // namespace dtypefix
