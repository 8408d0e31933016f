dtypefix_library(passes)
target_link_libraries(dtypefix_passes
  PUBLIC dtypefix_ir
  PRIVATE ONNX::onnx protobuf::libprotobuf re2::re2 yaml-cpp::yaml-cpp)

include(analysis/Schemas.cmake)
include(targets/Targets.cmake)
include(config/BuiltInRules.cmake)
