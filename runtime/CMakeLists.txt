dtypefix_library(runtime)
target_link_libraries(dtypefix_runtime
  PUBLIC dtypefix_passes
  PRIVATE ONNX::onnx protobuf::libprotobuf re2::re2 miniz::miniz ${CMAKE_DL_LIBS})
