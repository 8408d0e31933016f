#include "ir/io/save.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/base/wire.h"
#include "ir/files/errors.h"
#include "ir/io/data_names.h"
#include "ir/io/directory_lock.h"
#include "ir/io/model_writer.h"
#include "ir/io/pending_file.h"
#include "ir/io/source.h"
#include "ir/io/text_formats.h"
#include "ir/tensors/blocks.h"

namespace dtypefix {
namespace {

namespace fs = std::filesystem;

absl::Status TooLargeError() {
  return absl::ResourceExhaustedError(
      "the model would be larger than the 2 GiB that protobuf allows");
}

absl::StatusOr<std::string> FlattenContent(const FileContent& content) {
  if (content.size > kMaxMessageSize) return TooLargeError();
  std::string bytes(content.size, '\0');
  for (const Extent& extent : content.extents) {
    std::ranges::copy(extent.bytes, &bytes[extent.offset]);
    if (extent.converted == nullptr) continue;
    ABSL_RETURN_IF_ERROR(ForEachBlock({&extent.converted, 1}, [&](const Block& block) {
      std::ranges::copy(block.bytes, &bytes[extent.offset + block.offset]);
      return absl::OkStatus();
    }));
  }
  return bytes;
}

FileContent MakeFileCopy(const MappedFile& file) {
  return {.extents = {{.bytes = file.bytes(), .file = &file}}, .size = std::ssize(file.bytes())};
}

absl::Status CheckWritable(const fs::path& path, const ModelSource& source) {
  const auto make_error = [&](std::string_view reason) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot write ", QuoteName(path.native()), ": ", reason));
  };
  struct stat status{};
  if (!path.has_filename()) return make_error("it names no file");
  if (stat(path.c_str(), &status) != 0) return absl::OkStatus();
  if (!S_ISREG(status.st_mode))
    return make_error("it is a directory, a pipe or a device; name a file");
  for (const auto& data : source.data_files()) {
    if (data->id() == GetFileId(status))
      return make_error("it contains the input's weights; name another file");
  }
  std::error_code error;
  if (!fs::is_symlink(path, error) && access(path.c_str(), W_OK) != 0) {
    return make_error("it is read-only; make it writable or name another file");
  }
  return absl::OkStatus();
}

bool EntryExists(const fs::path& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

// One save. No file is published before all are written, and the model file is published last.
class Saver {
 public:
  Saver(const Model& model, const fs::path& path, const SaveOptions& options)
      : model_(model),
        source_(*model.source),
        path_(path),
        directory_(GetParentDirectory(path)),
        options_(options),
        references_(options.references != nullptr ? *options.references : own_references_),
        replaces_file_(EntryExists(path)) {}

  absl::Status Save();

 private:
  using File = std::unique_ptr<PendingFile>;

  bool IsInPlace() const;
  bool CanKeepDataFiles() const;
  absl::Status SaveModelFile(FileContent wire, bool keeps_data_files);
  absl::Status SaveWithData(DataLayout& layout);
  absl::Status MoveDataToFinalName(const DataNames& names, PendingFile& model_file);
  absl::StatusOr<FileContent> ConvertToOutputFormat(FileContent wire) const;
  absl::StatusOr<FileContent> EncodeWithData(DataLayout& layout, const std::string& name) const;
  absl::StatusOr<File> Write(const fs::path& path, const FileContent& content);
  absl::Status Publish(PendingFile& data_file, const std::string& name,
                       PendingFile& model_file) const;
  void RemoveObsoleteData(const DataNames& names) const;
  void SetSavedSize(int64_t size) const {
    if (options_.saved_size != nullptr) *options_.saved_size = size;
  }

  const Model& model_;
  const ModelSource& source_;
  const fs::path& path_;
  const fs::path directory_;
  const SaveOptions& options_;
  FileReferenceIndex own_references_;
  FileReferenceIndex& references_;
  bool replaces_file_;
  std::mutex progress_mutex_;
  int64_t done_ = 0;
  int64_t total_ = 0;
};

bool Saver::IsInPlace() const {
  std::error_code error;
  return source_.file != nullptr && IsReplacedBy(source_.file->path(), path_) &&
         fs::equivalent(directory_, source_.directory, error);
}

// A model that is a link may have its data elsewhere, but the file that replaces it may not.
bool Saver::CanKeepDataFiles() const {
  return IsInPlace() && std::ranges::all_of(source_.data_files(), [&](const auto& data) {
           return IsUnderDirectory(data->path(), directory_);
         });
}

absl::Status Saver::Save() {
  if (!DiffersFromSource(model_) && IsInPlace()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CheckWritable(path_, source_));
  std::error_code error;
  fs::create_directories(directory_, error);
  if (error)
    return SystemError(error.value(), absl::StrCat("cannot create the directory ",
                                                   QuoteName(directory_.native())));

  DataLayout layout(DataLayout::Policy::kExternalTensors);
  FileContent wire = EncodeModel(model_, &layout);
  if (wire.size > kMaxMessageSize) {
    layout = DataLayout(DataLayout::Policy::kAllLargeTensors);
    if (EncodeModel(model_, &layout).size > kMaxMessageSize) return TooLargeError();
  }
  if (layout.empty()) return SaveModelFile(std::move(wire), /*keeps_data_files=*/false);
  if (layout.IsUnchanged() && CanKeepDataFiles())
    return SaveModelFile(EncodeModel(model_, nullptr), /*keeps_data_files=*/true);
  return SaveWithData(layout);
}

absl::Status Saver::SaveModelFile(FileContent wire, bool keeps_data_files) {
  const bool is_copy = !DiffersFromSource(model_) && source_.file != nullptr &&
                       GetFileFormat(source_.file->path()) == GetFileFormat(path_);
  ABSL_ASSIGN_OR_RETURN(const FileContent content, is_copy
                                                       ? MakeFileCopy(*source_.file)
                                                       : ConvertToOutputFormat(std::move(wire)));
  total_ = content.size;
  ABSL_ASSIGN_OR_RETURN(const File model_file, Write(path_, content));
  const DirectoryLock lock(directory_);
  ABSL_RETURN_IF_ERROR(source_.CheckUnchanged());
  const DataNames names =
      keeps_data_files ? DataNames() : ChooseDataNames(path_, source_, references_);
  const ScopedInterruptBlock interrupt_block;
  ABSL_RETURN_IF_ERROR(model_file->Publish());
  RemoveObsoleteData(names);
  SetSavedSize(content.size + (keeps_data_files ? source_.GetDataSize() : 0));
  return absl::OkStatus();
}

// Two files cannot be replaced atomically. If the replaced model still refers to the data file's
// name, the new model is first published with its data under an interim name.
absl::Status Saver::SaveWithData(DataLayout& layout) {
  const DirectoryLock lock(directory_);
  replaces_file_ = EntryExists(path_);
  const DataNames names = ChooseDataNames(path_, source_, references_);
  const bool uses_interim_name = !names.interim_name.empty();
  const std::string& first_name = uses_interim_name ? names.interim_name : names.name;
  const FileContent data = layout.AssignOffsets();
  ABSL_ASSIGN_OR_RETURN(const FileContent content, EncodeWithData(layout, first_name));
  total_ = (data.size + content.size) * (uses_interim_name ? 2 : 1);
  ABSL_ASSIGN_OR_RETURN(const File data_file, Write(directory_ / first_name, data));
  data_file->CopyAccessFrom(directory_ / names.name);
  ABSL_ASSIGN_OR_RETURN(const File model_file, Write(path_, content));
  File final_model_file;
  if (uses_interim_name) {
    ABSL_ASSIGN_OR_RETURN(const FileContent final_content, EncodeWithData(layout, names.name));
    ABSL_ASSIGN_OR_RETURN(final_model_file, Write(path_, final_content));
  }
  ABSL_RETURN_IF_ERROR(source_.CheckUnchanged());
  {
    const ScopedInterruptBlock interrupt_block;
    ABSL_RETURN_IF_ERROR(Publish(*data_file, first_name, *model_file));
    RemoveObsoleteData(names);
  }
  // The model is saved. If the disk is too full for the second step, it keeps the interim name.
  if (uses_interim_name) MoveDataToFinalName(names, *final_model_file).IgnoreError();
  for (const std::string& name : {names.name, first_name}) {
    if (const auto id = FindFileId(directory_ / name)) references_.AddReference(path_, *id);
  }
  SetSavedSize(content.size + data.size);
  return absl::OkStatus();
}

// It copies, because the onnx package rejects a data file that has a second hard link.
absl::Status Saver::MoveDataToFinalName(const DataNames& names, PendingFile& model_file) {
  const fs::path interim_path = directory_ / names.interim_name;
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<MappedFile> interim_file,
                        MappedFile::Open(interim_path));
  ABSL_ASSIGN_OR_RETURN(const File data_file,
                        Write(directory_ / names.name, MakeFileCopy(*interim_file)));
  data_file->CopyAccessFrom(interim_path);
  const ScopedInterruptBlock interrupt_block;
  ABSL_RETURN_IF_ERROR(Publish(*data_file, names.name, model_file));
  SyncDirectory(directory_);
  unlink(interim_path.c_str());
  return absl::OkStatus();
}

absl::StatusOr<FileContent> Saver::ConvertToOutputFormat(FileContent wire) const {
  if (wire.size > kMaxMessageSize) return TooLargeError();
  const FileFormat format = GetFileFormat(path_);
  if (format == FileFormat::kBinary) return wire;
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, FlattenContent(wire));
  ABSL_ASSIGN_OR_RETURN(std::string text, PrintText(format, bytes));
  FileContent content{.size = std::ssize(text),
                      .text = std::make_unique<const std::string>(std::move(text))};
  content.extents.push_back({.bytes = *content.text});
  return content;
}

absl::StatusOr<FileContent> Saver::EncodeWithData(DataLayout& layout,
                                                  const std::string& name) const {
  layout.location = name;
  return ConvertToOutputFormat(EncodeModel(model_, &layout));
}

absl::StatusOr<Saver::File> Saver::Write(const fs::path& path, const FileContent& content) {
  ABSL_ASSIGN_OR_RETURN(File file, PendingFile::Write(path, content, [&](int64_t size) {
                          if (!options_.on_progress || size == 0) return;
                          const std::scoped_lock lock(progress_mutex_);
                          done_ = std::min(done_ + size, total_);
                          options_.on_progress(done_, total_);
                        }));
  if (replaces_file_) {
    file->CopyAccessFrom(path_);
    ABSL_RETURN_IF_ERROR(file->Sync());
  }
  return file;
}

absl::Status Saver::Publish(PendingFile& data_file, const std::string& name,
                            PendingFile& model_file) const {
  ABSL_RETURN_IF_ERROR(data_file.Publish());
  if (replaces_file_) SyncDirectory(directory_);
  const absl::Status status = model_file.Publish();
  if (!status.ok()) unlink((directory_ / name).c_str());
  return status;
}

void Saver::RemoveObsoleteData(const DataNames& names) const {
  if (!names.obsolete_names.empty()) SyncDirectory(directory_);
  for (const std::string& name : names.obsolete_names) unlink((directory_ / name).c_str());
}

}  // namespace

absl::Status SaveModel(const Model& model, const fs::path& path, const SaveOptions& options) {
  return Saver(model, path, options).Save();
}

absl::StatusOr<std::string> SerializeModel(const Model& model) {
  return FlattenContent(EncodeModel(model, nullptr));
}

std::string SerializeNode(const Node& node) {
  return FlattenContent(EncodeNode(node)).value_or("");
}

}  // namespace dtypefix
