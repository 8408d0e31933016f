# Builds a file into a target, as `std::string_view dtypefix::embedded::<function>()`, declared in
# the generated header "embedded/<function>.h".
function(dtypefix_embed target function file)
  cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set(directory "${PROJECT_BINARY_DIR}/generated/embedded")
  cmake_path(RELATIVE_PATH file BASE_DIRECTORY "${directory}" OUTPUT_VARIABLE relative)
  file(CONFIGURE OUTPUT "${directory}/${function}.h" @ONLY CONTENT [[
#pragma once
#include <string_view>
namespace dtypefix::embedded {
std::string_view @function@();
}
]])
  file(CONFIGURE OUTPUT "${directory}/${function}.cc" @ONLY CONTENT [[
#include "@function@.h"
std::string_view dtypefix::embedded::@function@() {
  static constexpr unsigned char kBytes[] = {
#embed "@relative@" suffix(,)
      0};
  return {reinterpret_cast<const char*>(kBytes), sizeof(kBytes) - 1};
}
]])
  target_sources(${target} PRIVATE "${directory}/${function}.cc")
  set_source_files_properties("${directory}/${function}.cc" TARGET_DIRECTORY ${target}
                              PROPERTIES OBJECT_DEPENDS "${file}")
endfunction()
