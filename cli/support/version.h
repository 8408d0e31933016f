#pragma once

#include <string_view>

namespace dtypefix {

inline constexpr std::string_view kProgramName = "onnx-dtypefix";

// The content of the VERSION file.
std::string_view GetVersion();

}  // namespace dtypefix
