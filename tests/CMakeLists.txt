find_package(GTest CONFIG REQUIRED)

# Tests compile unoptimised, so they share a precompiled header of their own.
file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_library(dtypefix_test_header OBJECT "${CMAKE_CURRENT_BINARY_DIR}/empty.cc")
target_compile_options(dtypefix_test_header PRIVATE -O0)
target_link_libraries(dtypefix_test_header PRIVATE dtypefix_options GTest::gmock)
target_precompile_headers(dtypefix_test_header PRIVATE <cmake/precompiled.h> <gmock/gmock.h>)

# One program for each library that has tests: ir_test, passes_test.
foreach(library ir passes runtime cli)
  file(GLOB sources CONFIGURE_DEPENDS ${library}/*.cc)
  if(NOT sources)
    continue()
  endif()
  set(target ${library}_test)
  add_executable(${target} ${sources})
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE dtypefix_options dtypefix_${library} GTest::gmock_main)
  target_precompile_headers(${target} REUSE_FROM dtypefix_test_header)
  add_test(NAME ${target} COMMAND ${target})
endforeach()

add_subdirectory(fuzz)
