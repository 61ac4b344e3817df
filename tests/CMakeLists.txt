function(ortolan_test name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE GTest::gtest_main ${ARGN})
  target_compile_options(${name} PRIVATE -O1)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

set(digits ${PROJECT_SOURCE_DIR}/examples/digits/model.onnx)
ortolan_test(kernel_tests kernels ortolan_engine)
ortolan_test(unit_tests unit ortolan_engine)
ortolan_test(api_tests api ortolan::ortolan headers::protozero Threads::Threads)
target_compile_definitions(api_tests PRIVATE ORTOLAN_COMPILING_PLUGIN="$<TARGET_FILE:example_compiling_plugin>")
add_dependencies(api_tests example_compiling_plugin)

# The library's code is linked in, so that it calls the test's `new`.
ortolan_test(out_of_memory_tests out_of_memory $<TARGET_OBJECTS:ortolan> ortolan_engine headers::protozero)
# It needs the symbol versions, but must not hide that `new` from libstdc++.
file(READ ${PROJECT_BINARY_DIR}/src/releases/exports.map versions)
string(REPLACE "local: *;" "" versions "${versions}")
file(CONFIGURE OUTPUT versions.map CONTENT "@versions@" @ONLY)
target_link_options(out_of_memory_tests PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map)
target_include_directories(out_of_memory_tests PRIVATE api ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(out_of_memory_tests PRIVATE ORTOLAN_DIGITS="${digits}")

add_executable(list_operators list_operators.cpp)
target_link_libraries(list_operators PRIVATE ortolan_engine)

add_test(NAME digit_example COMMAND classify_digit ${digits})
set_tests_properties(digit_example PROPERTIES PASS_REGULAR_EXPRESSION "This is a 7")

add_executable(c_client clients/c_client.c)
target_link_libraries(c_client PRIVATE ortolan::ortolan)
add_test(NAME c_client COMMAND c_client ${digits})

find_path(ORTOLAN_ORT_INCLUDE onnxruntime_cxx_api.h HINTS "${ORTOLAN_CACHE}/onnxruntime-1.24.2/include"
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(ORTOLAN_ORT_INCLUDE)
  add_executable(official_client clients/official_client.cpp)
  target_include_directories(official_client SYSTEM PRIVATE ${ORTOLAN_ORT_INCLUDE})
  target_link_libraries(official_client PRIVATE ortolan::ortolan)
  add_test(NAME official_client COMMAND official_client ${digits})
endif()

add_library(example_witness_plugin MODULE plugins/witness.cpp)
target_include_directories(example_witness_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/examples/plugins)

add_subdirectory(fuzz)
